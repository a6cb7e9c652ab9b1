/* hardtanh, l1_norm and huber_loss in C, for float32 and float64 tensors of any strides. */

#include <math.h>

#include "opconform.h"

OPCONFORM_LIBRARY("float32 float64");

typedef OpconformTensor Tensor;

#define REFUSE(...) OPCONFORM_ERROR(call, OPCONFORM_INVALID_ARGUMENT, __VA_ARGS__)

static int64_t count(const Tensor *t) {
    int64_t elements = 1;
    for (int axis = 0; axis < t->ndim; axis++) elements *= t->shape[axis];
    return elements;
}

/* Where a tensor keeps its i-th element, counting in row-major order. */
static int64_t offset(const Tensor *t, int64_t i) {
    int64_t at = 0;
    for (int axis = t->ndim - 1; axis > 0; axis--) {
        at += i % t->shape[axis] * t->strides[axis];
        i /= t->shape[axis];
    }
    return t->ndim ? at + i * t->strides[0] : i;
}

static double get(const Tensor *t, int64_t i) {
    int64_t at = offset(t, i);
    return t->dtype.bits == 32 ? ((const float *)t->data)[at] : ((const double *)t->data)[at];
}

static void put(Tensor *t, int64_t i, double value) {
    if (t->dtype.bits == 32) ((float *)t->data)[offset(t, i)] = (float)value;
    else ((double *)t->data)[offset(t, i)] = value;
}

static bool is_real(const Tensor *t) {
    return t->dtype.code == OPCONFORM_FLOAT && (t->dtype.bits == 32 || t->dtype.bits == 64);
}

static bool same_shape(const Tensor *a, const Tensor *b) {
    if (a->ndim != b->ndim) return false;
    for (int axis = 0; axis < a->ndim; axis++)
        if (a->shape[axis] != b->shape[axis]) return false;
    return true;
}

/* Unlike fmin and fmax, this keeps a NaN. */
static double clip(double value, double low, double high) {
    if (value < low) value = low;
    return value > high ? high : value;
}

int opconform_hardtanh(const Tensor *x, double t_min, double t_max, Tensor *out,
                       OpconformCall *call) {
    if (!is_real(x)) return REFUSE("x must be float32 or float64");
    for (int64_t i = 0, n = count(x); i < n; i++) put(out, i, clip(get(x, i), t_min, t_max));
    return OPCONFORM_OK;
}

int opconform_hardtanh_(Tensor *x, double t_min, double t_max, OpconformCall *call) {
    return opconform_hardtanh(x, t_min, t_max, x, call);
}

int opconform_hardtanh_grad(const Tensor *x, double t_min, double t_max, const Tensor *out,
                            const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    if (!same_shape(out, out_grad)) return REFUSE("out_grad must have the shape of out");
    for (int64_t i = 0, n = count(x); i < n; i++)
        put(x_grad, i, t_min < get(x, i) && get(x, i) < t_max ? get(out_grad, i) : 0);
    return OPCONFORM_OK;
}

int opconform_l1_norm(const Tensor *x, Tensor *out, OpconformCall *call) {
    if (!is_real(x)) return REFUSE("x must be float32 or float64");
    double total = 0;
    for (int64_t i = 0, n = count(x); i < n; i++) total += fabs(get(x, i));
    put(out, 0, total);
    return OPCONFORM_OK;
}

int opconform_l1_norm_(Tensor *x, OpconformCall *call) {
    if (count(x) == 0) return REFUSE("an empty x has no element to hold the sum");
    int status = opconform_l1_norm(x, x, call);
    x->ndim = 0; /* The result is a 0-d view of the first element. */
    return status;
}

int opconform_l1_norm_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad,
                           Tensor *x_grad, OpconformCall *call) {
    (void)out;
    if (count(out_grad) != 1) return REFUSE("Input(GRAD@Out) of L1NormGradOp should be a scalar.");
    for (int64_t i = 0, n = count(x); i < n; i++)
        put(x_grad, i, ((get(x, i) > 0) - (get(x, i) < 0)) * get(out_grad, 0));
    return OPCONFORM_OK;
}

int opconform_huber_loss(const Tensor *input, const Tensor *label, double delta, Tensor *out,
                         Tensor *residual, OpconformCall *call) {
    if (!is_real(input) || !is_real(label)) return REFUSE("the inputs must be float32 or float64");
    if (!same_shape(input, label)) return REFUSE("input and label must have the same shape");
    for (int64_t i = 0, n = count(input); i < n; i++) {
        double r = get(label, i) - get(input, i);
        put(residual, i, r);
        put(out, i, fabs(r) <= delta ? r * r / 2 : delta * (fabs(r) - delta / 2));
    }
    return OPCONFORM_OK;
}

int opconform_huber_loss_grad(const Tensor *input, const Tensor *label, double delta,
                              const Tensor *out, const Tensor *residual, const Tensor *out_grad,
                              Tensor *input_grad, Tensor *label_grad, OpconformCall *call) {
    (void)input, (void)label;
    if (!same_shape(out, out_grad)) return REFUSE("out_grad must have the shape of out");
    for (int64_t i = 0, n = count(out); i < n; i++) {
        double gradient = clip(get(residual, i), -delta, delta) * get(out_grad, i);
        if (input_grad) put(input_grad, i, -gradient);
        if (label_grad) put(label_grad, i, gradient);
    }
    return OPCONFORM_OK;
}
