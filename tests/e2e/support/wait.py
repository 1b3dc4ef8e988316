import time


def wait_until(condition, what="the condition", timeout=120, longest_pause=0.5):
    """Returns the first true value of `condition()`, and fails the test if none comes in time."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, longest_pause)
    return value
