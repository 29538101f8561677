// This plugin for Slurm does what pyxis does: in task_init, it moves the task into new user and mount namespaces with
// another root. That root is the directory in CONTAINER_ROOT, with the host's /usr. If that is /, only the namespaces
// are new.
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include <slurm/spank.h>

SPANK_PLUGIN(container, 1)

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	(void)argc, (void)argv;
	char root[PATH_MAX];
	if (spank_getenv(spank, "CONTAINER_ROOT", root, sizeof root) != ESPANK_SUCCESS)
		return 0;
	if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
		return -1;
	if (strcmp(root, "/") == 0)
		return 0;
	return chdir(root) || mount("/usr", "usr", NULL, MS_BIND | MS_REC, NULL) || chroot(".") ? -1 : 0;
}
