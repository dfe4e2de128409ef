// SPDX-License-Identifier: MIT
/*
 * Runs a command in another guest, as if it were a local one: with this working directory,
 * environment and standard streams, passing signals on and the exit status back.
 *
 *   peer-link serve NAMESPACE
 *   peer-link run NAMESPACE ADDRESS PROGRAM [ARGUMENT...]
 *
 * Both ends talk over a management NIC that is hidden in the given network namespace, so tests may
 * do what they like to the NIC under test. Each standard stream has a TCP connection of its own,
 * which leaves flow control and end-of-file to TCP.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define SERVER_PORT 514
#define STREAMS 3

/* Exit statuses, as ssh and the shells have them. */
#define STATUS_LINK_FAILED 255
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

/* Followed by `size` bytes of C strings: the directory, the arguments and the environment. */
struct request {
	struct sockaddr_in streams; /* where the client awaits one connection for each stream */
	uint32_t arguments;
	uint32_t variables;
	uint32_t size;
};

struct pump {
	pthread_t thread;
	int from, to;
};

static const int forwarded_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };

/* After the request it carries signal numbers one way and the exit status the other. */
static int control;

static int check(int result, const char *what)
{
	if (result < 0)
		err(STATUS_LINK_FAILED, "%s", what);
	return result;
}

static void *allocate(size_t size)
{
	void *memory = malloc(size);

	if (!memory)
		err(STATUS_LINK_FAILED, "malloc");
	return memory;
}

static int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);

		if (written < 0)
			return -1;
		done += written;
	}
	return 0;
}

static void receive(void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = read(control, (char *)data + done, size - done);

		if (got <= 0)
			errx(STATUS_LINK_FAILED, "the other guest hung up");
		done += got;
	}
}

static void *run_pump(void *argument)
{
	struct pump *pump = argument;
	char buffer[1 << 16];
	ssize_t size;

	while ((size = read(pump->from, buffer, sizeof(buffer))) > 0)
		if (write_all(pump->to, buffer, size) < 0)
			break;
	close(pump->from);
	close(pump->to);
	return NULL;
}

static void start_pump(struct pump *pump, int from, int to)
{
	pump->from = from;
	pump->to = to;
	errno = pthread_create(&pump->thread, NULL, run_pump, pump);
	check(-errno, "pthread_create");
}

static void finish_output(struct pump pumps[STREAMS])
{
	pthread_join(pumps[STDOUT_FILENO].thread, NULL);
	pthread_join(pumps[STDERR_FILENO].thread, NULL);
}

static void enter_namespace(const char *path)
{
	int fd = check(open(path, O_RDONLY | O_CLOEXEC), path);

	check(setns(fd, CLONE_NEWNET), "setns");
	close(fd);
}

static int new_socket(void)
{
	int on = 1, fd = check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");

	check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "TCP_NODELAY");
	return fd;
}

static int connect_to(const struct sockaddr_in *address)
{
	int fd = new_socket();

	check(connect(fd, address, sizeof(*address)), "connect");
	return fd;
}

/* Port 0 stands for any free one, which is then filled in. */
static int listen_on(struct sockaddr_in *address)
{
	socklen_t size = sizeof(*address);
	int fd = new_socket();

	check(bind(fd, address, size), "bind");
	check(listen(fd, SOMAXCONN), "listen");
	check(getsockname(fd, address, &size), "getsockname");
	return fd;
}

static uint32_t pack_strings(FILE *file, char **strings)
{
	uint32_t count;

	for (count = 0; strings[count]; count++)
		fwrite(strings[count], strlen(strings[count]) + 1, 1, file);
	return count;
}

static char **unpack_strings(char **cursor, uint32_t count)
{
	char **strings = allocate((count + 1) * sizeof(*strings));

	for (uint32_t i = 0; i < count; i++) {
		strings[i] = *cursor;
		*cursor += strlen(*cursor) + 1;
	}
	strings[count] = NULL;
	return strings;
}

static void send_request(struct request *request, char **command)
{
	char *directory[] = { get_current_dir_name() ?: "/", NULL }, *strings;
	size_t size;
	FILE *file = open_memstream(&strings, &size);

	check(file ? 0 : -1, "open_memstream");
	pack_strings(file, directory);
	request->arguments = pack_strings(file, command);
	request->variables = pack_strings(file, environ);
	check(fclose(file), "open_memstream");
	request->size = size;
	check(write_all(control, request, sizeof(*request)), "write");
	check(write_all(control, strings, size), "write");
}

static void forward_signal(int number)
{
	uint8_t byte = number;

	write_all(control, &byte, sizeof(byte));
}

static int run(const struct sockaddr_in *server, char **command)
{
	static struct pump pumps[STREAMS];
	struct request request;
	socklen_t size = sizeof(request.streams);
	uint8_t status;
	int listener;

	control = connect_to(server);
	check(getsockname(control, &request.streams, &size), "getsockname");
	request.streams.sin_port = 0;
	listener = listen_on(&request.streams);
	send_request(&request, command);
	for (size_t i = 0; i < sizeof(forwarded_signals) / sizeof(*forwarded_signals); i++)
		signal(forwarded_signals[i], forward_signal);

	for (int stream = 0; stream < STREAMS; stream++) {
		int remote = check(accept(listener, NULL, NULL), "accept");
		int local = check(dup(stream), "dup");

		/* Reading a terminal would stop a background job, or steal what is typed next. */
		if (stream != STDIN_FILENO)
			start_pump(&pumps[stream], remote, local);
		else if (!isatty(local))
			start_pump(&pumps[stream], local, remote);
		else
			close(remote);
	}
	receive(&status, sizeof(status));
	finish_output(pumps);
	return status;
}

static void execute(const struct request *request, char *strings, const int streams[STREAMS])
{
	char *directory = *unpack_strings(&strings, 1);
	char **command = unpack_strings(&strings, request->arguments);

	environ = unpack_strings(&strings, request->variables);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	for (int stream = 0; stream < STREAMS; stream++)
		check(dup2(streams[stream], stream), "dup2");
	setsid();
	enter_namespace("/proc/1/ns/net");
	/* A directory that is not shared may not exist here; the server's own will do then. */
	if (chdir(directory) < 0 && errno != ENOENT)
		warn("%s", directory);
	execvp(command[0], command);
	err(STATUS_NOT_FOUND, "%s", command[0]);
}

/* Passes signals on until the command ends. If the client vanishes, so does the command. */
static uint8_t supervise(pid_t child)
{
	struct pollfd events[] = {
		{ .fd = check(pidfd_open(child, 0), "pidfd_open"), .events = POLLIN },
		{ .fd = control, .events = POLLIN },
	};
	uint8_t number;
	int status;

	while (check(poll(events, 2, -1), "poll") && !events[0].revents) {
		if (read(control, &number, sizeof(number)) <= 0) {
			number = SIGKILL;
			events[1].fd = -1;
		}
		/* The child may not have its own process group yet. */
		if (kill(-child, number) < 0)
			kill(child, number);
	}
	check(waitpid(child, &status, 0), "waitpid");
	return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
}

static void serve_one(void)
{
	static struct pump pumps[STREAMS];
	struct request request;
	int streams[STREAMS];
	uint8_t status;
	char *strings;
	pid_t child;

	signal(SIGCHLD, SIG_DFL);
	receive(&request, sizeof(request));
	strings = allocate(request.size);
	receive(strings, request.size);

	/* The command gets pipes, because a socket cannot be opened again as /dev/stdout. */
	for (int stream = 0; stream < STREAMS; stream++) {
		int remote = connect_to(&request.streams), ends[2];

		check(pipe2(ends, O_CLOEXEC), "pipe");
		streams[stream] = ends[stream != STDIN_FILENO];
		if (stream == STDIN_FILENO)
			start_pump(&pumps[stream], remote, ends[1]);
		else
			start_pump(&pumps[stream], ends[0], remote);
	}
	child = check(fork(), "fork");
	if (!child)
		execute(&request, strings, streams);
	for (int stream = 0; stream < STREAMS; stream++)
		close(streams[stream]);

	status = supervise(child);
	write_all(control, &status, sizeof(status));
	finish_output(pumps);
}

/* Returns in the parent once the server listens. */
static int serve(struct sockaddr_in *address)
{
	int listener = listen_on(address);

	check(daemon(1, 1), "daemon");
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		control = check(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");
		if (!check(fork(), "fork")) {
			serve_one();
			return EXIT_SUCCESS;
		}
		close(control);
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_in server = {
		.sin_family = AF_INET,
		.sin_port = htons(SERVER_PORT),
	};
	int serving = argc == 3 && !strcmp(argv[1], "serve");

	if (!serving && (argc < 5 || strcmp(argv[1], "run") || !inet_aton(argv[3], &server.sin_addr)))
		errx(STATUS_LINK_FAILED, "usage: serve NAMESPACE | run NAMESPACE ADDRESS PROGRAM...");
	signal(SIGPIPE, SIG_IGN);
	enter_namespace(argv[2]);
	return serving ? serve(&server) : run(&server, argv + 4);
}
