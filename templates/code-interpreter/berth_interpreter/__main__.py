from berth_interpreter.environment import ENVIRONMENT_FILE
from berth_interpreter.server import Server

ADDRESS = ("127.0.0.1", 49999)

# Berth's agent writes that file only where its folder exists.
ENVIRONMENT_FILE.parent.mkdir(mode=0o700, exist_ok=True)
Server(ADDRESS).serve_forever()
