/* Conversions to and from 8 bits. */

static double scale_at(const Tensor *x, const Tensor *scale, int64_t block_size, int64_t i) {
    int64_t row = i / x->shape[1], column = i % x->shape[1];
    return get(scale, scale->ndim == 2 ? row * scale->shape[1] + column / block_size : row);
}

/* The nearest value of the tensor's dtype, with ties to even, and never an infinity. */
static uint8_t to_8_bits(const Tensor *t, double value) {
    if (t->dtype.code == OPCONFORM_INT)
        return isnan(value) ? 0 : (uint8_t)(int8_t)rint(clip(value, -128, 127));
    if (isnan(value)) return 0x7F;
    Float8 format = float8_of(t);
    double size = fmin(fabs(value), format.largest);
    int exponent = ilogb(fmax(size, ldexp(1, 1 - format.bias)));
    int steps = (int)rint(ldexp(size, format.fraction - exponent));
    int bits = ((exponent + format.bias - 1) << format.fraction) + steps;
    return (uint8_t)(signbit(value) ? bits | 0x80 : bits);
}

int opconform_quantize(const Tensor *x, const Tensor *scale, const char *dtype, int64_t block_size,
                       Tensor *out, OpconformCall *call) {
    EACH(i, count(x))
        ((uint8_t *)out->data)[i] = to_8_bits(out, get(x, i) / scale_at(x, scale, block_size, i));
    return OPCONFORM_OK;
}

int opconform_dequantize(const Tensor *x, const Tensor *scale, int64_t block_size, Tensor *out,
                         OpconformCall *call) {
    EACH(i, count(x)) put(out, i, get_8_bits(x, i) * scale_at(x, scale, block_size, i));
    return OPCONFORM_OK;
}
