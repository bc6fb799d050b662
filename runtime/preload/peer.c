/* A server's first peer. No port is opened: each of its sockets is one end of a local pair.
 *
 * These are real descriptors, so every way of waiting and reading works. A listening socket
 * has one connection waiting, which holds the input. A bound datagram socket holds it as one
 * datagram. What the server sends is dropped. The input ends when the server waits for more. */
#include "preload.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>

enum { MAX_SOCKETS = 64, MAX_DATAGRAM = 65507, PEER_PORT = 40000, MAX_IDLE_POLLS = 100 };
enum { LOOPBACK_INDEX = 1, PAUSE_NANOSECONDS = 200000, THREADS_PAUSES = 10 };
enum state { NEW, WAITING, SPENT, CONNECTED };

static struct socket {
  ino_t inode;
  int peer, family, type;
  enum state state;
  bool wants_destination;
  struct sockaddr_storage address;
  socklen_t address_size;
} sockets[MAX_SOCKETS];
static int count;
static const char *input = "", *scratch;
static bool is_marking, has_served;
static pid_t server;
extern char __libc_single_threaded __attribute__((weak));

/* A program that the target starts inherits this library, but not the input. */
__attribute__((constructor)) static void read_settings(void) {
  find_real_functions();
  if (!*setting("PYFUZZ_PEER=")) return;
  input = setting("PYFUZZ_INPUT="), scratch = setting("PYFUZZ_SCRATCH=");
  is_marking = *setting("PYFUZZ_MARKS=");
  server = *setting("PYFUZZ_CHANNEL=") ? getpid() : 0;
  unsetenv("PYFUZZ_PEER");
}

static struct socket *find(int descriptor) {
  struct stat status;
  if (!count || syscall(SYS_fstat, descriptor, &status) || !S_ISSOCK(status.st_mode)) return NULL;
  for (int index = 0; index < count && index < MAX_SOCKETS; index++)
    if (sockets[index].inode == status.st_ino) return &sockets[index];
  return NULL;
}

static int make(int family, int type_and_flags, struct socket **made) {
  int pair[2], index = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  int type = type_and_flags & ~(SOCK_NONBLOCK | SOCK_CLOEXEC);
  struct stat status;
  if (index >= MAX_SOCKETS) return errno = EMFILE, -1;
  if (syscall(SYS_socketpair, AF_UNIX, type_and_flags, 0, pair)) return -1;
  syscall(SYS_fstat, pair[0], &status);
  /* What stdio sends cannot be dropped here, and must not wait for room for ever. */
  syscall(SYS_setsockopt, pair[0], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 1}, sizeof(struct timeval));
  *made = &sockets[index];
  (*made)->peer = pair[1], (*made)->family = family, (*made)->type = type;
  (*made)->inode = status.st_ino;
  return pair[0];
}

static struct transfer {
  int peer;
  const char *data;
  size_t left;
} large;

static void *send_rest(void *state) {
  struct transfer *rest = state;
  syscall(SYS_fcntl, rest->peer, F_SETFL, 0);
  syscall(SYS_sendto, rest->peer, rest->data, rest->left, MSG_NOSIGNAL, NULL, 0);
  syscall(SYS_shutdown, rest->peer, SHUT_WR);
  return NULL;
}

static void send_input(const struct socket *to) {
  char small[1 << 16];
  int file = syscall(SYS_openat, AT_FDCWD, input, O_RDONLY);
  long size = syscall(SYS_read, file, small, sizeof small);
  size = to->type == SOCK_DGRAM && size > MAX_DATAGRAM ? MAX_DATAGRAM : size;
  syscall(SYS_sendto, to->peer, small, size, MSG_DONTWAIT, NULL, 0);
  long whole = to->type != SOCK_DGRAM && size == sizeof small ? lseek(file, 0, SEEK_END) : size;
  if (whole > size) { /* The pair cannot hold it all, so a thread waits for room. */
    char *data = (char *)syscall(SYS_mmap, NULL, whole, PROT_READ, MAP_PRIVATE, file, 0L);
    large = (struct transfer){to->peer, data + size, whole - size};
    pthread_create(&(pthread_t){0}, NULL, send_rest, &large);
  } else if (to->type != SOCK_DGRAM) {
    syscall(SYS_shutdown, to->peer, SHUT_WR);
  }
  syscall(SYS_close, file);
}

/* Tells the engine that this program is a server, if it has asked. */
static void note_wait(void) {
  if (!is_marking) return;
  int directory = syscall(SYS_openat, AT_FDCWD, scratch, O_PATH);
  syscall(SYS_mkdirat, directory, ".pyfuzz-waited", 0700);
  syscall(SYS_close, directory);
}

static bool has_peers(void) {
  for (int index = 0; index < count && index < MAX_SOCKETS; index++)
    if (sockets[index].state != NEW) return true;
  return false;
}

static bool is_busy(const struct socket *socket) {
  struct pollfd peer = {socket->peer, 0, 0};
  syscall(SYS_ppoll, &peer, 1, &(struct timespec){0}, NULL, 0);
  return socket->state == CONNECTED && !(peer.revents & (POLLHUP | POLLNVAL));
}

/* The server has nothing to do. If it has threads, they get until its connections are closed. */
static void idle(int rounds) {
  if (&__libc_single_threaded && __libc_single_threaded) exit(0);
  bool is_over = rounds >= THREADS_PAUSES;
  for (int index = 0; index < count && index < MAX_SOCKETS; index++) is_over &= !is_busy(&sockets[index]);
  if (is_over) syscall(SYS_exit_group, 0);
  syscall(SYS_nanosleep, &(struct timespec){0, PAUSE_NANOSECONDS}, NULL);
}

static bool is_readable(int descriptor) {
  return syscall(SYS_ppoll, &(struct pollfd){descriptor, POLLIN, 0}, 1, &(struct timespec){0}, NULL, 0) > 0;
}

/* Tells whether something has come. A blocking descriptor waits until then, or ends the input. */
static bool await(int descriptor, bool may_block) {
  static int fruitless;
  note_wait();
  may_block &= !(syscall(SYS_fcntl, descriptor, F_GETFL) & O_NONBLOCK);
  for (int rounds = 0; !is_readable(descriptor); idle(rounds++))
    if (!may_block && ++fruitless < MAX_IDLE_POLLS) return errno = EAGAIN, false;
  return has_served = true;
}

static void give_address(const void *address, socklen_t size, long to, long room) {
  if (!to || !room) return;
  copy_bytes((void *)to, address, size < *(socklen_t *)room ? size : *(socklen_t *)room);
  *(socklen_t *)room = size;
}

static void give_peers_address(int family, long to, long room) {
  struct sockaddr_in four = {AF_INET, htons(PEER_PORT), {htonl(INADDR_LOOPBACK)}, {0}};
  struct sockaddr_in6 six = {AF_INET6, htons(PEER_PORT), 0, IN6ADDR_LOOPBACK_INIT, 0};
  sa_family_t local = AF_UNIX;
  if (family == AF_INET) give_address(&four, sizeof four, to, room);
  else if (family == AF_INET6) give_address(&six, sizeof six, to, room);
  else give_address(&local, sizeof local, to, room);
}

REPLACE(socket) {
  bool is_usual = (int)a == AF_INET || (int)a == AF_INET6 || (int)a == AF_UNIX;
  return *input && is_usual ? make(a, b, &(struct socket *){0}) : CALL_REAL(socket);
}

/* Begins the replacement of a function whose first argument may be one of the sockets here. */
#define ON_SOCKET(name)                                      \
  static long on_##name(struct socket *socket, WORDS);       \
  REPLACE(name) {                                            \
    struct socket *socket = find(a);                         \
    return socket ? on_##name(socket, a, b, c, d, e, f) : CALL_REAL(name); \
  }                                                          \
  static long on_##name(struct socket *socket, WORDS)

ON_SOCKET(bind) {
  socket->address_size = sizeof socket->address;
  give_address((void *)b, c, (long)&socket->address, (long)&socket->address_size);
  if (socket->type == SOCK_DGRAM) socket->state = SPENT, send_input(socket);
  return 0;
}

ON_SOCKET(listen) {
  if (socket->state == NEW) syscall(SYS_write, socket->peer, "", 1);
  socket->state = socket->state == NEW ? WAITING : socket->state;
  return 0;
}

ON_SOCKET(accept4) {
  if (socket->state == NEW) return errno = EINVAL, -1;
  do
    if (!await(a, true)) return -1;
  while (syscall(SYS_recvfrom, a, &(char){0}, 1, MSG_DONTWAIT, NULL, NULL) != 1);
  struct socket *connection;
  int descriptor = make(socket->family, socket->type | d, &connection);
  if (descriptor < 0) return -1;
  socket->state = SPENT, connection->state = CONNECTED;
  connection->address_size = sizeof connection->address;
  give_peers_address(socket->family, (long)&connection->address, (long)&connection->address_size);
  ((struct sockaddr_in *)&connection->address)->sin_port = ((struct sockaddr_in *)&socket->address)->sin_port;
  send_input(connection);
  give_peers_address(socket->family, b, c);
  return descriptor;
}

ON_SOCKET(accept) { return on_accept4(socket, a, b, c, 0, 0, 0); }
ON_SOCKET(connect) { return socket->type == SOCK_DGRAM ? 0 : (errno = ECONNREFUSED, -1); }
ON_SOCKET(getpeername) { return give_peers_address(socket->family, b, c), 0; }

ON_SOCKET(setsockopt) {
  socket->wants_destination |= (int)b == IPPROTO_IP ? (int)c == IP_PKTINFO : (int)c == IPV6_RECVPKTINFO;
  return 0;
}

ON_SOCKET(getsockname) {
  if (socket->address_size) give_address(&socket->address, socket->address_size, b, c);
  else give_peers_address(socket->family, b, c);
  return 0;
}

/* A server on all interfaces asks where each datagram arrived, and drops those that do not say. */
static void give_destination(int family, struct msghdr *message, size_t room) {
  struct in_pktinfo four = {LOOPBACK_INDEX, {htonl(INADDR_LOOPBACK)}, {htonl(INADDR_LOOPBACK)}};
  struct in6_pktinfo six = {IN6ADDR_LOOPBACK_INIT, LOOPBACK_INDEX};
  bool is_four = family == AF_INET;
  size_t size = is_four ? sizeof four : sizeof six;
  struct cmsghdr *header = message->msg_control;
  if (room < CMSG_SPACE(size)) return;
  header->cmsg_len = CMSG_LEN(size), message->msg_controllen = CMSG_SPACE(size);
  header->cmsg_level = is_four ? IPPROTO_IP : IPPROTO_IPV6;
  header->cmsg_type = is_four ? IP_PKTINFO : IPV6_PKTINFO;
  copy_bytes(CMSG_DATA(header), is_four ? (void *)&four : &six, size);
}

ON_SOCKET(recvfrom) {
  if (socket->type == SOCK_DGRAM && !await(a, !(d & MSG_DONTWAIT))) return -1;
  give_peers_address(socket->family, e, f);
  return syscall(SYS_recvfrom, a, b, c, d, NULL, NULL);
}

ON_SOCKET(recvmsg) {
  struct msghdr *message = (struct msghdr *)b;
  socklen_t room = message->msg_namelen, control_room = message->msg_controllen;
  if (socket->type == SOCK_DGRAM && !await(a, !(c & MSG_DONTWAIT))) return -1;
  long size = syscall(SYS_recvmsg, a, b, c);
  message->msg_namelen = room;
  if (socket->wants_destination) give_destination(socket->family, message, control_room);
  give_peers_address(socket->family, (long)message->msg_name, (long)&message->msg_namelen);
  return size;
}

ON_SOCKET(recvmmsg) {
  struct mmsghdr *first = (struct mmsghdr *)b;
  long size = on_recvmsg(socket, a, (long)&first->msg_hdr, d & MSG_DONTWAIT, 0, 0, 0);
  return size < 0 ? -1 : (first->msg_len = size, 1);
}

ON_SOCKET(recv) { return on_recvfrom(socket, a, b, c, d, 0, 0); }
ON_SOCKET(read) { return on_recvfrom(socket, a, b, c, 0, 0, 0); }

ON_SOCKET(__read_chk) { return (size_t)c > (size_t)d ? CALL_REAL(__read_chk) : on_read(socket, a, b, c, 0, 0, 0); }
ON_SOCKET(__recv_chk) { return (size_t)c > (size_t)d ? CALL_REAL(__recv_chk) : on_recv(socket, a, b, c, e, 0, 0); }

/* It has seven arguments. */
__attribute__((visibility("default"))) long checked_recvfrom(WORDS, long room) __asm__("__recvfrom_chk");
long checked_recvfrom(WORDS, long room) {
  if ((size_t)c > (size_t)d) abort();
  return replaced_recvfrom(a, b, c, e, f, room);
}

/* The peer has hung up from the start, and a server that hears so would not read what it sent. */
REPLACE(epoll_ctl) {
  if (!d || !find(c)) return CALL_REAL(epoll_ctl);
  struct epoll_event event = *(struct epoll_event *)d;
  event.events &= ~EPOLLRDHUP;
  return syscall(SYS_epoll_ctl, a, b, c, &event);
}

static long total(const struct iovec *parts, int part_count) {
  long size = 0;
  while (part_count-- > 0) size += parts[part_count].iov_len;
  return size;
}

ON_SOCKET(write) { return c; }
ON_SOCKET(send) { return c; }
ON_SOCKET(sendto) { return c; }
ON_SOCKET(writev) { return total((struct iovec *)b, c); }
ON_SOCKET(sendmsg) { return total(((struct msghdr *)b)->msg_iov, ((struct msghdr *)b)->msg_iovlen); }

static long send_file(int file, off_t *offset, size_t size) {
  int sink = syscall(SYS_memfd_create, "", 0);
  long sent = syscall(SYS_sendfile, sink, file, offset, size);
  syscall(SYS_close, sink);
  return sent;
}

ON_SOCKET(sendfile) { return send_file(b, (off_t *)c, d); }
ON_SOCKET(sendfile64) { return send_file(b, (off_t *)c, d); }

/* Waiting for any of several descriptors. `timeout` names the argument, and `none` is a zero. */
#define WAITS(name, timeout, none, is_zero, restore)                     \
  REPLACE(name) {                                                        \
    static int fruitless;                                                \
    if (!has_peers()) return CALL_REAL(name);                            \
    note_wait();                                                         \
    if (!has_served) return CALL_REAL(name);                             \
    bool may_block = !(is_zero);                                         \
    fd_set saved[3];                                                     \
    if (restore) keep_sets(saved, (long[]){b, c, d}, a, false);          \
    for (int rounds = 0;; idle(rounds++)) {                              \
      if (restore) keep_sets(saved, (long[]){b, c, d}, a, true);         \
      struct timespec zero = {0, 0};                                     \
      timeout = none ? (long)&zero : 0;                                  \
      int ready = CALL_REAL(name);                                       \
      if (ready || (!may_block && ++fruitless < MAX_IDLE_POLLS)) return ready; \
    }                                                                    \
  }

/* select empties the sets that it is given. */
static void keep_sets(fd_set saved[3], const long sets[3], int limit, bool is_back) {
  size_t size = limit < FD_SETSIZE ? (size_t)(limit + 7) / 8 : sizeof *saved;
  for (int index = 0; index < 3; index++)
    if (sets[index]) copy_bytes(is_back ? (void *)sets[index] : &saved[index],
                                is_back ? &saved[index] : (void *)sets[index], size);
}

static bool is_instant(long time) { return time && !((long *)time)[0] && !((long *)time)[1]; }

WAITS(poll, c, false, !(int)c, false)
WAITS(__poll_chk, c, false, !(int)c, false)
WAITS(__ppoll_chk, c, true, is_instant(c), false)
WAITS(epoll_wait, d, false, !(int)d, false)
WAITS(epoll_pwait, d, false, !(int)d, false)
WAITS(ppoll, c, true, is_instant(c), false)
WAITS(select, e, true, is_instant(e), true)
WAITS(pselect, e, true, is_instant(e), true)

/* The work is done in the child, of a daemon as of a server that forks for each peer. Only this
 * process is watched, so it takes the child's part. */
static bool is_target(void) { return *input && getpid() != server; }

REPLACE(fork) { return is_target() ? 0 : CALL_REAL(fork); }
REPLACE(daemon) { return is_target() ? 0 : CALL_REAL(daemon); }
REPLACE(setsid) { return is_target() ? getpid() : CALL_REAL(setsid); }
