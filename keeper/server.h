#pragma once

#include "keeper/children.h"

/* Answers requests and reaps children until `signal_fd` gives a signal other than SIGCHLD. */
int server_run(int listen_fd, int signal_fd, struct children *children, struct error *err);
