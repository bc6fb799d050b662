"""The model of the IR, against llvmlite's own parser and printer."""

import llvmlite.binding as llvm
from hypothesis import given
from hypothesis import strategies as st

from pyfuzz.passes.ir import Instruction, Operand, Signature
from pyfuzz.passes.llvm import parse_module, print_module
from pyfuzz.passes.syntax import split, symbol

AWKWARD = ["label %x", "@f(", ", ", "}", "{", '"', "\n", "\\", "; ", "!dbg !1", " #0", "é", "%p("]
strings = st.lists(st.sampled_from([*AWKWARD, "a"]), min_size=1, max_size=5).map("".join)
types = st.recursive(
    st.sampled_from(["i8", "i64", "ptr", "double", "<4 x i32>"]),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(lambda each: "{ " + ", ".join(each) + " }")
        | inner.map("[2 x {}]".format)
    ),
    max_leaves=4,
)


def quoted(text):
    return '"' + "".join(f"\\{byte:02X}" for byte in text.encode()) + '"'


def normal(text):
    module = llvm.parse_assembly(text)
    module.verify()
    return str(module)


@given(strings, strings, strings)
def test_names_and_assembly_can_hold_anything(function, label, assembly):
    text = normal(f"""
        define void @{quoted(function)}(i32 %0) {{
          call void asm sideeffect {quoted(assembly)}, ""()
          call void @{quoted(function)}(i32 1)
          switch i32 %0, label %2 [ i32 1, label %{quoted(label)}  i32 2, label %2 ]
        {quoted(label)}:
          br label %2
        2:
          %3 = phi i32 [ 0, %1 ], [ 0, %1 ], [ 1, %{quoted(label)} ]
          ret void
        }}""")
    module = parse_module(text)
    (parsed,) = module.functions
    entry, middle, last = parsed.blocks

    assert symbol(parsed.name) == function
    assert entry.label == "%1"
    assert [each.callee for each in entry.instructions] == [None, parsed.name, None]
    assert entry.terminator.successors == [last.label, middle.label, last.label]
    assert all(each.debug_id is None for each in parsed.instructions())
    assert normal(print_module(module)) == text


@given(types, st.lists(types, max_size=3), st.booleans())
def test_a_call_has_the_signature_of_its_callee(result, parameters, variadic):
    formal = ", ".join([*parameters, *["..."] * variadic])
    actual = ", ".join(f"{each} noundef zeroinitializer" for each in parameters + ["i8"] * variadic)
    text = normal(f"""
        @pointer = global ptr @f
        define internal fastcc noundef {result} @g() {{ unreachable }}
        define noundef {result} @f({formal}) {{
          %p = load ptr, ptr @pointer
          %r = tail call noundef {result} ({formal}) %p({actual})
          ret {result} %r
        }}""")
    function = parse_module(text).functions[1]
    call = function.blocks[0].instructions[1]

    assert call.callee == "%p"
    assert call.signature == function.signature
    assert call.signature == Signature(result, (*parameters, *["..."] * variadic))


def test_split_respects_brackets_and_strings():
    assert split('a, (b, c), "d, e", <2 x i8> <i8 1, i8 2>', ",") == [
        "a",
        "(b, c)",
        '"d, e"',
        "<2 x i8> <i8 1, i8 2>",
    ]


def test_arguments_keep_constant_expressions_whole():
    pointer = "getelementptr inbounds nuw (i8, ptr @s, i64 1)"
    call = Instruction(f"call void @f(ptr noundef dereferenceable(8) {pointer}, i32 signext %x)")
    assert call.arguments == [Operand("ptr", pointer), Operand("i32", "%x")]
