#pragma once

#include "cli/mcp/tool.h"

/* The Model Context Protocol on standard input and output: JSON-RPC, a message to a line. Returns
 * once the input has ended or `stop_fd` is readable, and no tool is running. */
int mcp_serve(struct workspace *workspace, const char *instructions, int stop_fd,
              struct error *err);
