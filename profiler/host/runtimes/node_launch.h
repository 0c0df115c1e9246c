/*
 * Starts Node.js so that it lists its generated code, without the script or its folder showing it.
 * The flags go on the command line, since NODE_OPTIONS does not allow those that keep V8's log out
 * of the working folder.
 */
#pragma once

#include "profiler/host/process/target.h"

/* The files in /tmp that are there only because of us. */
typedef struct NodeFiles NodeFiles;

/*
 * As target_launch(). If the command is node, or a script that names it after #!, node gets the
 * flags and `files` is set. Any other command, and any doubt, leaves both as they are.
 */
Target *node_launch(char *const *command, const int streams[3], NodeFiles **files, GError **error);

/* Removes them. Call it once the command was ended and the names are read. `files` may be NULL. */
void node_files_free(NodeFiles *files);
