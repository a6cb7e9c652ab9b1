/* Matrix products, convolution and pooling. */

/* The first element of the matrix of `t` that is broadcast to the given matrix of `out`. */
static int64_t matrix_start(const Tensor *t, const Tensor *out, int64_t matrix) {
    int64_t at = 0, step = size_back(t, 1) * size_back(t, 2);
    for (int back = 3; back <= t->ndim; back++) {
        at += matrix % size_back(out, back) % size_back(t, back) * step;
        step *= size_back(t, back);
        matrix /= size_back(out, back);
    }
    return at;
}

int opconform_matmul(const Tensor *a, const Tensor *b, Tensor *out, OpconformCall *call) {
    int64_t M = size_back(a, 2), K = size_back(a, 1), N = size_back(b, 1);
    double *A = copy_of(a, get), *B = copy_of(b, get), *sums = zeros(count(out));
    EACH(m, N ? count(out) / N : 0) {
        int64_t row = matrix_start(a, out, m / M) + m % M * K, matrix = matrix_start(b, out, m / M);
        EACH(k, K) add_scaled(sums + m * N, A[row + k], B + matrix + k * N, N);
    }
    store(out, sums), free(A), free(B);
    return OPCONFORM_OK;
}

int opconform_matmul_grad(const Tensor *a, const Tensor *b, const Tensor *out,
                          const Tensor *out_grad, Tensor *a_grad, Tensor *b_grad,
                          OpconformCall *call) {
    int64_t M = size_back(a, 2), K = size_back(a, 1), N = size_back(b, 1);
    double *A = copy_of(a, get), *B = copy_of(b, get), *flows = copy_of(out_grad, get);
    double *a_sums = zeros(count(a)), *b_sums = zeros(count(b));
    EACH(m, N ? count(out) / N : 0) {
        int64_t row = matrix_start(a, out, m / M) + m % M * K, matrix = matrix_start(b, out, m / M);
        EACH(k, K) {
            a_sums[row + k] += dot(flows + m * N, B + matrix + k * N, N);
            add_scaled(b_sums + matrix + k * N, A[row + k], flows + m * N, N);
        }
    }
    store(a_grad, a_sums), store(b_grad, b_sums), free(A), free(B), free(flows);
    return OPCONFORM_OK;
}

int opconform_linear(const Tensor *x, const Tensor *weight, const Tensor *bias, Tensor *out,
                     OpconformCall *call) {
    int64_t N = weight->shape[0], K = weight->shape[1];
    double *X = copy_of(x, get), *W = copy_of(weight, get);
    EACH(i, count(out)) put(out, i, dot(X + i / N * K, W + i % N * K, K) + get_or(bias, i % N, 0));
    free(X), free(W);
    return OPCONFORM_OK;
}

int opconform_linear_grad(const Tensor *x, const Tensor *weight, const Tensor *bias,
                          const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                          Tensor *weight_grad, Tensor *bias_grad, OpconformCall *call) {
    int64_t N = weight->shape[0], K = weight->shape[1];
    double *X = copy_of(x, get), *W = copy_of(weight, get);
    double *x_sums = zeros(count(x)), *weight_sums = zeros(N * K), *bias_sums = zeros(N);
    EACH(i, count(out)) {
        double flow = get(out_grad, i);
        bias_sums[i % N] += flow;
        add_scaled(x_sums + i / N * K, flow, W + i % N * K, K);
        add_scaled(weight_sums + i % N * K, flow, X + i / N * K, K);
    }
    store(x_grad, x_sums), store(weight_grad, weight_sums), store(bias_grad, bias_sums);
    free(X), free(W);
    return OPCONFORM_OK;
}

int opconform_scaled_matmul(const Tensor *a, const Tensor *b, const Tensor *a_scale,
                            const Tensor *b_scale, const Tensor *bias, Tensor *out,
                            OpconformCall *call) {
    int64_t M = a->shape[0], K = a->shape[1], N = b->shape[1];
    double *A = copy_of(a, get_8_bits), *B = copy_of(b, get_8_bits), *sums = zeros(M * N);
    EACH(m, M) EACH(k, K) add_scaled(sums + m * N, A[m * K + k], B + k * N, N);
    EACH(i, M * N)
        put(out, i, sums[i] * get(a_scale, i / N) * get(b_scale, i % N) + get_or(bias, i % N, 0));
    free(A), free(B), free(sums);
    return OPCONFORM_OK;
}

/* Each is a pair: down, then across. No dilation means 1. */
typedef struct {
    const int64_t *size, *stride, *padding, *dilation;
} Window;

/* Where in one plane of x lies a tap of the window of out's i-th element. -1 is in the padding. */
static int64_t tap_of(const Tensor *x, const Tensor *out, Window window, int64_t i, int64_t tap) {
    int64_t place[] = {i / out->shape[3] % out->shape[2], i % out->shape[3]};
    int64_t within[] = {tap / window.size[1], tap % window.size[1]}, at = 0;
    EACH(axis, 2) {
        int64_t position = place[axis] * window.stride[axis] - window.padding[axis] +
                           within[axis] * (window.dilation ? window.dilation[axis] : 1);
        if (position < 0 || position >= x->shape[2 + axis]) return -1;
        at = at * x->shape[2 + axis] + position;
    }
    return at;
}

static int64_t area(const Tensor *t) { return t->shape[2] * t->shape[3]; }

/* The first plane of x that is seen by the filter which gives out's i-th element. */
static int64_t first_plane(const Tensor *x, const Tensor *out, int64_t groups, int64_t i) {
    return i / area(out) / (out->shape[1] / groups) * (x->shape[1] / groups);
}

int opconform_conv2d(const Tensor *x, const Tensor *weight, const Tensor *bias,
                     const int64_t *stride, const int64_t *padding, const int64_t *dilation,
                     int64_t groups, Tensor *out, OpconformCall *call) {
    Window window = {weight->shape + 2, stride, padding, dilation};
    int64_t channels = weight->shape[1], taps = area(weight), plane = area(x);
    double *X = copy_of(x, get), *W = copy_of(weight, get);
    EACH(i, count(out)) {
        int64_t filter = i / area(out) % out->shape[1], first = first_plane(x, out, groups, i);
        double total = 0;
        EACH(tap, taps) {
            int64_t at = tap_of(x, out, window, i, tap);
            EACH(c, at < 0 ? 0 : channels) {
                int64_t pixel = (first + c) * plane + at;
                int64_t w = (filter * channels + c) * taps + tap;
                total += X[pixel] * W[w];
            }
        }
        put(out, i, total + get_or(bias, filter, 0));
    }
    free(X), free(W);
    return OPCONFORM_OK;
}

int opconform_conv2d_grad(const Tensor *x, const Tensor *weight, const Tensor *bias,
                          const int64_t *stride, const int64_t *padding, const int64_t *dilation,
                          int64_t groups, const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                          Tensor *weight_grad, Tensor *bias_grad, OpconformCall *call) {
    Window window = {weight->shape + 2, stride, padding, dilation};
    int64_t channels = weight->shape[1], taps = area(weight), plane = area(x);
    double *X = copy_of(x, get), *W = copy_of(weight, get);
    double *x_sums = zeros(count(x)), *weight_sums = zeros(count(weight));
    double *bias_sums = zeros(weight->shape[0]);
    EACH(i, count(out)) {
        int64_t filter = i / area(out) % out->shape[1], first = first_plane(x, out, groups, i);
        double flow = get(out_grad, i);
        bias_sums[filter] += flow;
        EACH(tap, taps) {
            int64_t at = tap_of(x, out, window, i, tap);
            EACH(c, at < 0 ? 0 : channels) {
                int64_t pixel = (first + c) * plane + at;
                int64_t w = (filter * channels + c) * taps + tap;
                x_sums[pixel] += flow * W[w];
                weight_sums[w] += flow * X[pixel];
            }
        }
    }
    store(x_grad, x_sums), store(weight_grad, weight_sums), store(bias_grad, bias_sums);
    free(X), free(W);
    return OPCONFORM_OK;
}

/* The element of x that a tap of a pooling window reads, or -1. */
static int64_t pooled(const Tensor *x, const Tensor *out, Window window, int64_t i, int64_t tap) {
    int64_t at = tap_of(x, out, window, i, tap);
    return at < 0 ? -1 : i / area(out) * area(x) + at;
}

static int64_t window_argmax(const Tensor *x, const Tensor *out, Window window, int64_t i) {
    int64_t best = -1;
    EACH(tap, window.size[0] * window.size[1]) {
        int64_t at = pooled(x, out, window, i, tap);
        if (at >= 0 && (best < 0 || exceeds(get(x, at), get(x, best)))) best = at;
    }
    return best;
}

int opconform_max_pool2d(const Tensor *x, const int64_t *kernel_size, const int64_t *stride,
                         const int64_t *padding, const int64_t *dilation, bool ceil_mode,
                         Tensor *out, OpconformCall *call) {
    Window window = {kernel_size, stride ? stride : kernel_size, padding, dilation};
    EACH(i, count(out)) {
        int64_t best = window_argmax(x, out, window, i);
        put(out, i, best < 0 ? -INFINITY : get(x, best));
    }
    return OPCONFORM_OK;
}

int opconform_max_pool2d_grad(const Tensor *x, const int64_t *kernel_size, const int64_t *stride,
                              const int64_t *padding, const int64_t *dilation, bool ceil_mode,
                              const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                              OpconformCall *call) {
    Window window = {kernel_size, stride ? stride : kernel_size, padding, dilation};
    double *sums = zeros(count(x));
    EACH(i, count(out)) {
        int64_t best = window_argmax(x, out, window, i);
        if (best >= 0) sums[best] += get(out_grad, i);
    }
    store(x_grad, sums);
    return OPCONFORM_OK;
}

/* The number of taps that an average is taken over. Those past the padding never count. */
static int64_t taps_counted(const Tensor *x, const Tensor *out, Window window, bool with_padding,
                            int64_t i) {
    int64_t place[] = {i / out->shape[3] % out->shape[2], i % out->shape[3]}, taps = 1;
    EACH(axis, 2) {
        int64_t margin = with_padding ? window.padding[axis] : 0, end = x->shape[2 + axis] + margin;
        int64_t start = place[axis] * window.stride[axis] - window.padding[axis];
        int64_t stop = start + window.size[axis];
        taps *= (stop < end ? stop : end) - (start > -margin ? start : -margin);
    }
    return taps;
}

int opconform_avg_pool2d(const Tensor *x, const int64_t *kernel_size, const int64_t *stride,
                         const int64_t *padding, bool ceil_mode, bool count_include_pad,
                         Tensor *out, OpconformCall *call) {
    Window window = {kernel_size, stride ? stride : kernel_size, padding, NULL};
    EACH(i, count(out)) {
        double total = 0;
        EACH(tap, kernel_size[0] * kernel_size[1]) {
            int64_t at = pooled(x, out, window, i, tap);
            if (at >= 0) total += get(x, at);
        }
        put(out, i, total / taps_counted(x, out, window, count_include_pad, i));
    }
    return OPCONFORM_OK;
}

int opconform_avg_pool2d_grad(const Tensor *x, const int64_t *kernel_size, const int64_t *stride,
                              const int64_t *padding, bool ceil_mode, bool count_include_pad,
                              const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                              OpconformCall *call) {
    Window window = {kernel_size, stride ? stride : kernel_size, padding, NULL};
    double *sums = zeros(count(x));
    EACH(i, count(out)) {
        int64_t size = taps_counted(x, out, window, count_include_pad, i);
        EACH(tap, kernel_size[0] * kernel_size[1]) {
            int64_t at = pooled(x, out, window, i, tap);
            if (at >= 0) sums[at] += get(out_grad, i) / size;
        }
    }
    store(x_grad, sums);
    return OPCONFORM_OK;
}
