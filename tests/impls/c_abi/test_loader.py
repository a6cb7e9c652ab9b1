import inspect
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from opconform.harness.worker.arrays.numpy_arrays import NumpyArrays
from opconform.harness.worker.output_sizes import output_sizes
from opconform.impls import c_abi
from opconform.spec import Flag, Input, Integer, Operator, Output, Real
from opconform.spec.ops import OPERATORS

BUILT_IN = list(OPERATORS.values())
PRELUDE = '#include "opconform.h"\nOPCONFORM_LIBRARY("float32 bfloat16");\n'
L1_NORM = "int opconform_l1_norm(const OpconformTensor *x, OpconformTensor *o, OpconformError *e)"
STUB = f"{PRELUDE}{L1_NORM} {{ return 0; }}\n"


def load(path, operators=BUILT_IN):
    return c_abi.load(path, operators, lambda plugin: NumpyArrays())


@pytest.fixture
def kernels(build, example):
    return load(build(example))


def test_a_library_has_just_the_functions_that_it_exports(kernels):
    assert kernels.DTYPES == ("float32", "float64")
    assert list(inspect.signature(kernels.hardtanh).parameters) == ["x", "t_min", "t_max", "out"]
    assert "wrt" in inspect.signature(kernels.huber_loss_grad).parameters
    assert not hasattr(kernels, "p_norm") and not hasattr(kernels, "huber_loss_")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_kernel_reads_the_callers_memory_through_its_strides(kernels, dtype):
    x = np.arange(-12, 12, dtype=dtype).reshape(4, 6)[::-1, ::2].T
    got = kernels.hardtanh(x=x, t_min=-3.5, t_max=4.0, out=np.empty(x.shape, dtype))[0]
    np.testing.assert_array_equal(got, np.clip(x, -3.5, 4), strict=True)


def test_a_gradient_that_is_not_wanted_is_null(kernels):
    residual, gradient = np.array([0.5, -3]), np.empty(2)
    given = dict.fromkeys(["input", "label", "out", "residual"], residual)
    kernels.huber_loss_grad(
        **given, delta=1.0, out_grad=np.ones(2), input_grad=None, label_grad=gradient
    )
    assert gradient.tolist() == [0.5, -1]


def test_an_in_place_result_is_the_descriptor_as_the_kernel_left_it(kernels):
    x = np.array([[-1.0, 2], [-3, 4]])[::-1]
    assert kernels.hardtanh_(x=x, t_min=-2.0, t_max=3.0) is x
    total = kernels.l1_norm_(x=x)
    assert total.shape == () and total == x[0, 0] == 8 and np.shares_memory(total, x)


@pytest.mark.parametrize("edit", ["x->shape[0] = 9", "x->ndim = 5", "x->strides[0] = -1"])
def test_a_descriptor_left_reaching_outside_its_tensor_is_not_followed(build, edit):
    source = f"int opconform_l1_norm_(OpconformTensor *x, OpconformError *e) {{{edit}; return 0;}}"
    with pytest.raises(RuntimeError, match="outside its tensor"):
        load(build(PRELUDE + source)).l1_norm_(x=np.ones(3))


@pytest.mark.parametrize(
    ("status", "raised"),
    [
        ("OPCONFORM_INVALID_ARGUMENT", ValueError),
        ("OPCONFORM_UNSUPPORTED", NotImplementedError),
        ("OPCONFORM_FAILED", RuntimeError),
        ("-5", RuntimeError),
    ],
)
def test_a_status_becomes_its_exception_with_the_kernels_text(build, status, raised):
    body = f'return OPCONFORM_ERROR(e, {status}, "\\xff code %d/%d", x->dtype.code, x->dtype.bits);'
    kernels = load(build(f"{PRELUDE}{L1_NORM} {{{body}}}"))
    with pytest.raises(raised, match="code 4/16") as caught:
        kernels.l1_norm(x=np.ones(2, ml_dtypes.bfloat16), out=np.empty(()))
    assert caught.type is raised


def test_an_invalid_call_gets_room_for_a_broadcast_answer():
    sizes, room = output_sizes(OPERATORS["huber_loss"], {"input": (2, 1), "label": (3,)}, {})
    assert (sizes["out"], room) == ((2, 3), 6)


def test_a_shape_rule_that_fails_on_an_invalid_call_does_not_answer_for_the_kernel():
    op = Operator("last", inputs=[Input("x", "M N")], outputs=[Output("out", lambda x: (x[1],))])
    assert output_sizes(op, {"x": (3,)}, {}) == ({"out": (3,)}, 3)


AWKWARD = Operator(
    "error",
    summary="Ends a comment */ and opens one /* ??/",
    formula="out = a \\\n  */ b",
    inputs=[Input("default", "N"), Input("error", "N", optional=True)],
    attributes=[Real("int", 0.5), Integer("default_grad", 3, low=0, high=1 << 40), Flag("new")],
    outputs=[Output("out", "4")],
)
ECHO = """
int opconform_error(const OpconformTensor *a, const OpconformTensor *b, double real, int64_t whole,
                    bool flag, OpconformTensor *out, OpconformError *error) {
    double *values = (double *)out->data;
    values[0] = b == NULL, values[1] = real, values[2] = (double)whole, values[3] = flag;
    return OPCONFORM_OK;
}"""


@pytest.mark.parametrize(
    "compiler", [("gcc", "-std=c99"), ("g++", "-x", "c++", "-fvisibility=hidden")]
)
def test_any_operator_has_a_header_for_c_and_cpp(build, compiler):
    kernels = load(build(PRELUDE + ECHO, [AWKWARD], compiler=compiler), [AWKWARD])
    attributes = {"int": 0.1, "default_grad": 1 << 40, "new": True}
    kernels.error(default=np.ones(2), error=None, **attributes, out=(got := np.empty(4)))
    assert got.tolist() == [1, 0.1, 1 << 40, 1]


LAYOUT = """
#include <stddef.h>
#define SAME(field) _Static_assert(offsetof(DLTensor, field) == offsetof(OpconformTensor, field) \\
    && sizeof(((DLTensor *)0)->field) == sizeof(((OpconformTensor *)0)->field), #field)
SAME(data); SAME(device.device_type); SAME(device.device_id); SAME(ndim); SAME(dtype.code);
SAME(dtype.bits); SAME(dtype.lanes); SAME(shape); SAME(strides); SAME(byte_offset);
_Static_assert(sizeof(DLTensor) == sizeof(OpconformTensor), "size");
_Static_assert((int)kDLInt == OPCONFORM_INT && (int)kDLFloat == OPCONFORM_FLOAT
    && (int)kDLBfloat == OPCONFORM_BFLOAT, "codes");
"""


@pytest.mark.parametrize("dlpack_first", [True, False])
def test_the_descriptor_is_dlpacks_whichever_header_comes_first(build, example, dlpack_first):
    dlpack = f'#include "{pytest.importorskip("torch").__path__[0]}/include/ATen/dlpack.h"\n'
    source = (dlpack + example if dlpack_first else example + dlpack) + LAYOUT
    kernels = load(build(source, compiler=("gcc", "-std=c11")))
    assert kernels.l1_norm(x=np.array([-1.0, 2]), out=np.empty(())) == (3,)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int unrelated;", "does not export OpconformExports.*OPCONFORM_LIBRARY"),
        (PRELUDE, "exports no operator.*opconform_l1_norm"),
        ("const int OpconformExports[8] = {99};", "ABI version 99.*rebuild"),
        (f"{STUB}OPCONFORM_DECLARE(VALIDATES, no);", r"VALIDATES, no\) cannot be read.*False"),
        (f'{STUB}OPCONFORM_DECLARE(DEVICE, "tpu");', "'tpu'. Write \"cpu\""),
        (f"{STUB}OPCONFORM_DECLARE(l1_norm_grad, 1);", "can only be declared None"),
        (f"{PRELUDE}int absent(void);\n{L1_NORM} {{ return absent(); }}", "absent.*cc -shared"),
    ],
)
def test_an_unusable_library_is_refused_with_the_cause_and_the_mend(build, source, message):
    with pytest.raises(OSError, match=message):
        load(build(source))


def test_a_file_that_is_no_library_is_refused(tmp_path):
    (path := tmp_path / "libtext.so").write_text("int main;")
    with pytest.raises(OSError, match=r"libtext\.so cannot be loaded as a shared library"):
        load(path)


def test_a_library_built_for_an_older_declaration_is_refused(build):
    changed = replace(AWKWARD, attributes=AWKWARD.attributes[1:])
    with pytest.raises(OSError, match=r"was built for error\(.*double int.*rebuild"):
        load(build(PRELUDE + ECHO, [AWKWARD]), [changed])
