"""An instrumented program does what the plain one does."""

import subprocess

import pytest

from pyfuzz.compiler.builds import EXACT, SANITIZED
from tests.processors import pick
from tests.project import HEADERS

ASSEMBLY = pick(
    x86_64="""
#define JUMP_IF_SET "test %0, %0; jnz %l1 # "
#define RETURN_42 "mov $42, %eax; ret"
#define CALL(name, result) asm("call " name : "=a"(result) :: "memory")""",
    aarch64="""
#define JUMP_IF_SET "cbnz %w0, %l1 // "
#define RETURN_42 "mov w0, 42; ret"
#define CALL(name, to) asm("bl " name "; mov %w0, w0" : "=r"(to) :: "x0", "lr", "memory")""",
)
C_FEATURES = (
    ASSEMBLY
    + r"""
#include <setjmp.h>
static jmp_buf escape;
static void thrower(int n) { if (n > 1) longjmp(escape, n); }
static int threaded(const char *code) {
  static void *ops[] = {&&add, &&twice, &&end};
  int value = 1;
  if (*code == '0') goto add;
  goto *ops[*code++ - '0'];
add: value += 1; goto *ops[*code++ - '0'];
twice: value *= 2; goto *ops[*code++ - '0'];
end: return value;
}
static int jumpy(int n) {
  if (n == 5) goto out;
  asm goto(JUMP_IF_SET "label %%x, \"}\"" :: "r"(n) :: out);
  return 7;
out: return 9;
}
static int odd(int n);
static int even(int n) { if (!n) return 1; __attribute__((musttail)) return odd(n - 1); }
static int (*volatile next)(int) = even;
static int odd(int n) { if (!n) return 0; __attribute__((musttail)) return next(n - 1); }
__attribute__((naked)) static int bare(void) { asm(RETURN_42); }
__attribute__((used)) static int from_assembly(void) { return 3; }
__attribute__((optnone, noinline)) static int plain(int a, int b) { return a && b ? 4 : 5; }
static int chosen(void) { return 6; }
static volatile int fancy = 1;
static void *resolve(void) { return fancy ? (void *)chosen : (void *)bare; }
int resolved(void) __attribute__((ifunc("resolve")));
__attribute__((constructor(200))) static void second(void) { puts("second"); }
__attribute__((constructor(101))) static void first(void) { puts("first"); }
__attribute__((constructor)) static void third(void) { puts("third"); }
__attribute__((destructor(101))) static void last(void) { puts("last"); }
__attribute__((destructor)) static void earlier(void) { puts("earlier"); }
typedef int four __attribute__((vector_size(16)));
int time = 8, random_value;
int main(int argc, char **argv) {
  int jumped = setjmp(escape), assembled;
  if (!jumped) thrower(argc + 2);
  CALL("from_assembly", assembled);
  four mask = (four){1, 2, 3, argc} > 1;
  printf("%d %d %d %d %d ", jumped, threaded("0112"), jumpy(0), jumpy(argc), even(3000001));
  printf("%d %d %d %d %d %d\n", bare(), assembled, plain(argc, 0), resolved(), mask[1], time);
}
"""
)

CXX_FEATURES = r"""
#include <functional>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
struct Noisy {
  std::string name;
  Noisy(std::string text) : name(text) { std::cout << "+" << name; }
  virtual ~Noisy() { std::cout << "-" << name; }
  virtual int risk(int n) { if (n % 2) throw std::runtime_error(name); return n; }
};
struct Worse : Noisy { using Noisy::Noisy; int risk(int n) override { throw n; } };
static Noisy global("global");
thread_local std::map<int, std::string> seen{{1, "one"}};
int main() {
  static Worse worse("static");
  Noisy *all[] = {&global, &worse};
  for (int n = 0; n < 4; n++) try {
    Noisy local(std::to_string(n));
    std::function<int()> call = [&] { return global.risk(n / 3) + all[n / 2]->risk(n); };
    std::cout << call() << seen[n];
  } catch (const std::exception &error) { std::cout << error.what(); }
    catch (int number) { std::cout << number; }
}
"""


@pytest.mark.parametrize(("name", "code"), [("t.c", HEADERS + C_FEATURES), ("t.cc", CXX_FEATURES)])
def test_every_build_prints_what_the_plain_program_prints(project, name, code):
    project.clang(project.write(name, code), "-O1", "-lstdc++", "-o", "plain")
    expected = subprocess.check_output(["./plain"])
    target = project.target(name)

    for build in (target.fast, target.build(EXACT), target.build(SANITIZED)):
        assert subprocess.check_output([build.binary]) == expected
    with target.fast_executor(keep_output=True) as executor:
        assert not executor.run(b"").failed
        assert executor.server.take_output() == expected


def test_resolvers_and_constructors_are_counted(project):
    project.write("t.c", HEADERS + C_FEATURES)
    functions = {
        str(each["id"]): each["function"] for each in project.json("edges", "t.c")["edges"]
    }
    taken = project.json("showmap", "t.c", "-i", "t.c")["edges"]
    assert {"resolve", "first", "third", "last"} <= {functions[edge] for edge in taken}
