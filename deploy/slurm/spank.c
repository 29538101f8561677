// This plugin for Slurm takes the place of the TaskProlog line at a site that runs containers with pyxis. Slurm starts
// TaskProlog inside the container, and fails the task if the script is not there. The plugin runs the same script for
// tasks outside containers, leaves the others alone, and never fails one.
//
// Slurm loads only plugins that were built for its own release:
//
//	cc -shared -fPIC -o /usr/local/lib/ostler-spank.so spank.c
//
// Make this the last line of plugstack.conf, so that pyxis has entered the container by the time it is called:
//
//	optional /usr/local/lib/ostler-spank.so /usr/libexec/ostler/slurm/task-prolog
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <slurm/spank.h>

SPANK_PLUGIN(ostler, 1)

static struct stat host_root;

// slurmstepd calls this before it starts any task.
int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)spank, (void)argc, (void)argv;
	(void)stat("/", &host_root);
	return 0;
}

// A mount namespace alone makes no container, since Slurm also uses one to give a job its own /tmp.
static bool on_host(void)
{
	struct stat root;
	return stat("/", &root) == 0 && root.st_dev == host_root.st_dev && root.st_ino == host_root.st_ino;
}

// The script prints whole lines of "export NAME=value", and all of them or none.
static void take_exports(spank_t spank, FILE *output)
{
	static const char prefix[] = "export ";
	char *line = NULL;
	size_t room = 0;
	while (getline(&line, &room, output) > 0) {
		char *equals = strchr(line, '='), *end = strchr(line, '\n');
		if (strncmp(line, prefix, strlen(prefix)) == 0 && equals && end) {
			*equals = *end = '\0';
			spank_setenv(spank, line + strlen(prefix), equals + 1, true);
		}
	}
	free(line);
}

// Slurm calls this in each task's own process, as the job's user, just before it would run TaskProlog.
int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	char **environment;
	int ends[2];
	if (argc < 1 || !on_host() || spank_get_item(spank, S_JOB_ENV, &environment) != ESPANK_SUCCESS ||
	    pipe2(ends, O_CLOEXEC) != 0)
		return 0;
	pid_t script = fork();
	if (script == 0) {
		// The task's own input and output are open by now, and the script must not touch them.
		int null = open("/dev/null", O_RDWR | O_CLOEXEC);
		if (null >= 0 && dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDERR_FILENO) >= 0 &&
		    dup2(ends[1], STDOUT_FILENO) >= 0)
			execve(argv[0], (char *[]){argv[0], NULL}, environment);
		_exit(1);
	}
	close(ends[1]);
	FILE *output = fdopen(ends[0], "r");
	if (output) {
		take_exports(spank, output);
		(void)fclose(output);
	} else {
		close(ends[0]);
	}
	if (script > 0)
		waitpid(script, NULL, 0);
	return 0;
}
