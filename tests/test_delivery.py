"""The input arrives as the program expects it."""

import shutil

import pytest

from tests.project import HEADERS

NETWORK = "".join(
    f"#include <{name}.h>\n"
    for name in ("netinet/in", "poll", "pthread", "sys/epoll", "sys/select", "sys/socket")
)
CHECK = """
static void check(const char *text) { if (text && text[0] == 'O' && text[1] == 'K') abort(); }
static void check_file(const char *path) {
  char text[8] = {0}; FILE *file = fopen(path, "r");
  if (file) fread(text, 1, 7, file), fclose(file);
  check(text);
}"""
SERVING = """
static int open_port(int type) {
  struct sockaddr_in address = {AF_INET, htons(1), {htonl(INADDR_LOOPBACK)}};
  int port = socket(AF_INET, type, 0);
  if (port < 0 || setsockopt(port, IPPROTO_TCP, 1, &port, 4)) exit(1);
  if (bind(port, (void *)&address, sizeof address)) exit(1);
  if (type != SOCK_DGRAM && listen(port, 1)) exit(1);
  return port;
}
static void *serve(void *client) {
  static char answer[1 << 20];
  char text[8] = {0};
  read((long)client, text, 7);
  if (write((long)client, answer, sizeof answer) == sizeof answer) check(text);
  close((long)client);
  return 0;
}
#define SERVE(port) serve((void *)(long)accept(port, 0, 0))"""
SERVERS = {
    "accept": "int s = open_port(SOCK_STREAM); poll(0, 0, 1); for (;;) SERVE(s);",
    "fork": "int s = open_port(SOCK_STREAM); for (;;) { long c = accept(s, 0, 0);"
    "if (!fork()) serve((void *)c), exit(0); close(c); }",
    "threads": "int s = open_port(SOCK_STREAM); for (pthread_t t;;)"
    "pthread_create(&t, 0, serve, (void *)(long)accept(s, 0, 0)), pthread_detach(t);",
    "select": "int s = open_port(SOCK_STREAM); for (fd_set set;;) { FD_ZERO(&set); FD_SET(s, &set);"
    "if (select(s + 1, &set, 0, 0, &(struct timeval){9}) > 0) SERVE(s); }",
    "epoll": "int s = open_port(SOCK_STREAM | SOCK_NONBLOCK), e = epoll_create1(0);"
    "struct epoll_event on = {EPOLLIN}; epoll_ctl(e, EPOLL_CTL_ADD, s, &on);"
    "while (epoll_wait(e, &on, 1, -1) > 0 && !(on.events & EPOLLRDHUP)) {"
    "if (on.data.ptr) { serve(on.data.ptr); continue; }"
    "on = (struct epoll_event){EPOLLIN | EPOLLRDHUP, {(void *)(long)accept(s, 0, 0)}};"
    "epoll_ctl(e, EPOLL_CTL_ADD, on.data.fd, &on); }",
    "udp": "int s = open_port(SOCK_DGRAM); for (;;) { char text[8] = {0};"
    "struct sockaddr_in from; socklen_t size = sizeof from;"
    "recvfrom(s, text, 7, 0, (void *)&from, &size);"
    "if (from.sin_family == AF_INET)"
    "if (sendto(s, text, 1, 0, (void *)&from, size) == 1) check(text);}",
}


def write_main(project, body, before=CHECK):
    return project.write("t.c", f"{HEADERS}{before}\nint main(int argc, char **argv) {{ {body} }}")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("check(argv[1] + 2);", ["--input-via", "arg", "--", "-x@@"]),
        ('check(getenv("QUERY"));', ["--input-via", "env:QUERY"]),
        ('check_file("etc/my.conf");', ["--input-via", "file:etc/my.conf"]),
        ('if (strstr(argv[1], ".tar.gz")) check_file(argv[1]);', ["--", "@@.tar.gz"]),
    ],
)
def test_each_way_of_delivery(project, body, words):
    project.write("etc/my.conf", "the user's own")
    run = project.fuzz(write_main(project, body), *words, runs=20_000)
    assert (run.kinds, run["mode"]) == (["abort"], "reset")
    assert project.json("replay", "out").kinds == ["abort"]


def test_a_read_past_an_argument_is_seen(project):
    write_main(project, "return argv[1][strlen(argv[1]) + 1];")
    words = "-i", project.seeds("a"), "--sanitize", "address", "--input-via", "arg", "--", "@@"
    assert project.json("replay", "t.c", *words).kinds == ["heap-buffer-overflow"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_delivers_the_input_in_the_same_way(project):
    write_main(project, 'if (fopen("t.c", "r")) check(argv[1]);')
    words = "-i", project.write("in", "OK 'a\n$b"), "--sanitize", "none", "--input-via", "arg"
    with project.spawn("replay", "t.c", "--gdb", *words, "--", "@@", stdin=-1) as process:
        assert "OK 'a\\n$b" in process.communicate("")[0]


@pytest.mark.parametrize("way", ["pipe", "arg", "file:/etc/x", "env:"])
def test_a_wrong_way_is_refused(project, way):
    run = project.text("run", write_main(project, ""), "--input-via", way)
    assert run.status == 2 and "--input-via" in run.err


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_gets_its_input_from_a_peer(project, name):
    write_main(project, SERVERS[name], NETWORK + CHECK + SERVING)
    run = project.fuzz("t.c", "-i", project.seeds("no", "OK"), runs=100)
    assert (run.kinds, run["mode"]) == (["abort"], "fork" if name == "threads" else "reset")


def test_a_server_gets_the_whole_of_a_large_input(project):
    body = """int client = accept(open_port(SOCK_STREAM), 0, 0); static char text[999];
      long all = 0;
      for (long got; (got = recv(client, text, sizeof text, 0)) > 0;) all += got;
      if (all == 3000000) abort();"""
    write_main(project, body, NETWORK + CHECK + SERVING)
    assert project.json("replay", "t.c", "-i", project.seeds(bytes(3_000_000))).kinds == ["abort"]
