"""The server that E2B's code interpreter SDK talks to, in front of IPython kernels."""
