/* What several families of starter kernels share. */

typedef OpconformTensor Tensor;

#define REQUIRE(condition, ...) \
    do { \
        if (!(condition)) return OPCONFORM_ERROR(call, OPCONFORM_INVALID_ARGUMENT, __VA_ARGS__); \
    } while (0)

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
    return t->ndim ? at + i * t->strides[0] : 0;
}

static double get(const Tensor *t, int64_t i) {
    int64_t at = offset(t, i);
    return t->dtype.bits == 32 ? ((const float *)t->data)[at] : ((const double *)t->data)[at];
}

/* A NULL result is one that the caller does not want. */
static void put(Tensor *t, int64_t i, double value) {
    if (!t) return;
    if (t->dtype.bits == 32) ((float *)t->data)[offset(t, i)] = (float)value;
    else ((double *)t->data)[offset(t, i)] = value;
}

/* Unlike fmin and fmax, this keeps a NaN. */
static double clip(double value, double low, double high) {
    if (value < low) value = low;
    return value > high ? high : value;
}

/* A tensor seen as `count` lines of `length` elements, which lie `step` apart. */
typedef struct {
    int64_t count, length, step;
} Lines;

static Lines lines_along(const Tensor *t, int64_t axis) {
    Lines lines = {1, 1, 1};
    if (axis < 0) axis += t->ndim;
    for (int other = 0; other < t->ndim; other++) {
        if (other == axis) lines.length = t->shape[other];
        else lines.count *= t->shape[other];
        if (other > axis) lines.step *= t->shape[other];
    }
    return lines;
}

static int64_t on_line(Lines lines, int64_t line, int64_t k) {
    return (line / lines.step * lines.length + k) * lines.step + line % lines.step;
}

static double line_dot(const Tensor *a, const Tensor *b, Lines lines, int64_t line) {
    double total = 0;
    for (int64_t k = 0; k < lines.length; k++)
        total += get(a, on_line(lines, line, k)) * get(b, on_line(lines, line, k));
    return total;
}

/* The size of a tensor's axis, counting back from the last. Missing axes have size 1. */
static int64_t size_back(const Tensor *t, int back) {
    return back <= t->ndim ? t->shape[t->ndim - back] : 1;
}

#define EACH(i, n) for (int64_t i = 0, i##_end = (n); i < i##_end; i++)

static int64_t get_index(const Tensor *t, int64_t i) {
    int64_t at = offset(t, i);
    return t->dtype.bits == 32 ? ((const int32_t *)t->data)[at] : ((const int64_t *)t->data)[at];
}

static double get_or(const Tensor *t, int64_t i, double absent) { return t ? get(t, i) : absent; }

/* Room to add up a result in double precision. `store` frees it. */
static double *zeros(int64_t n) {
    double *sums = (double *)calloc((size_t)n + 1, sizeof(double));
    if (!sums) abort();
    return sums;
}

/* A row-major copy, for a tensor whose elements are each read many times. The caller frees it. */
static double *copy_of(const Tensor *t, double (*read)(const Tensor *, int64_t)) {
    double *values = zeros(count(t));
    EACH(i, count(t)) values[i] = read(t, i);
    return values;
}

static double dot(const double *a, const double *b, int64_t n) {
    double total = 0;
    EACH(i, n) total += a[i] * b[i];
    return total;
}

static void add_scaled(double *sums, double factor, const double *values, int64_t n) {
    EACH(i, n) sums[i] += factor * values[i];
}

static void store(Tensor *t, double *sums) {
    EACH(i, t ? count(t) : 0) put(t, i, sums[i]);
    free(sums);
}

static double logistic(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }

static double log1p_exp(double x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }

/* A NaN counts as the largest value. */
static bool exceeds(double a, double b) { return a > b || (isnan(a) && !isnan(b)); }

static int64_t line_argmax(const Tensor *x, Lines lines, int64_t line) {
    int64_t best = 0;
    EACH(k, lines.length)
        if (exceeds(get(x, on_line(lines, line, k)), get(x, on_line(lines, line, best)))) best = k;
    return best;
}

static double line_sum(const Tensor *x, Lines lines, int64_t line) {
    double total = 0;
    EACH(k, lines.length) total += get(x, on_line(lines, line, k));
    return total;
}

/* The logarithm of a line's sum of exponentials is top + rest. */
typedef struct {
    double top, rest;
} LogSum;

static LogSum log_sum(const Tensor *x, Lines lines, int64_t line) {
    double top = lines.length ? get(x, on_line(lines, line, line_argmax(x, lines, line))) : 0;
    double total = 0;
    if (isinf(top)) top = 0;
    EACH(k, lines.length) total += exp(get(x, on_line(lines, line, k)) - top);
    return (LogSum){top, log(total)};
}

static double log_probability(double logit, LogSum sum) { return logit - sum.top - sum.rest; }

/* The 8-bit floats, by the number of bits after the point and the exponent's bias. */
typedef struct {
    int fraction, bias;
    double largest;
} Float8;

static Float8 float8_of(const Tensor *t) {
    bool is_e5m2 = t->dtype.code == OPCONFORM_FLOAT8_E5M2;
    return is_e5m2 ? (Float8){2, 15, 57344} : (Float8){3, 7, 448};
}

static double get_8_bits(const Tensor *t, int64_t i) {
    int8_t bits = ((const int8_t *)t->data)[offset(t, i)];
    if (t->dtype.code == OPCONFORM_INT) return bits;
    Float8 format = float8_of(t);
    int one = 1 << format.fraction, exponent = (bits & 0x7F) / one, fraction = (bits & 0x7F) % one;
    double size = exponent ? ldexp(one + fraction, exponent - format.bias - format.fraction)
                           : ldexp(fraction, 1 - format.bias - format.fraction);
    if (size > format.largest) size = fraction ? NAN : INFINITY;
    return bits < 0 ? -size : size;
}
