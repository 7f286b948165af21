#pragma once

#define HOST_NAME_SIZE 65

/* What its cluster calls the host, or NULL. In the environment, so that `kubectl exec` has it too.
 */
const char *given_host_name(void);

/* A container has a name of its own, so with a `root` it is the one in that filesystem. */
void host_name(const char *root, char name[HOST_NAME_SIZE]);
