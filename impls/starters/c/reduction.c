/* Sums, extremes, scans and selections along an axis. */

static Lines lines_or_all(const Tensor *t, const int64_t *axis) {
    return axis ? lines_along(t, *axis) : (Lines){1, count(t), 1};
}

int opconform_sum(const Tensor *x, const int64_t *axis, bool keepdim, Tensor *out,
                  OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count) put(out, line, line_sum(x, lines, line));
    return OPCONFORM_OK;
}

int opconform_sum_grad(const Tensor *x, const int64_t *axis, bool keepdim, const Tensor *out,
                       const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count)
        EACH(k, lines.length) put(x_grad, on_line(lines, line, k), get(out_grad, line));
    return OPCONFORM_OK;
}

int opconform_mean(const Tensor *x, const int64_t *axis, bool keepdim, Tensor *out,
                   OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count) put(out, line, line_sum(x, lines, line) / lines.length);
    return OPCONFORM_OK;
}

int opconform_mean_grad(const Tensor *x, const int64_t *axis, bool keepdim, const Tensor *out,
                        const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count)
        EACH(k, lines.length)
            put(x_grad, on_line(lines, line, k), get(out_grad, line) / lines.length);
    return OPCONFORM_OK;
}

int opconform_var(const Tensor *x, const int64_t *axis, bool keepdim, int64_t correction,
                  Tensor *out, OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count) {
        double mean = line_sum(x, lines, line) / lines.length, squares = 0;
        EACH(k, lines.length) squares += pow(get(x, on_line(lines, line, k)) - mean, 2);
        put(out, line, squares / (lines.length - correction));
    }
    return OPCONFORM_OK;
}

int opconform_var_grad(const Tensor *x, const int64_t *axis, bool keepdim, int64_t correction,
                       const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                       OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count) {
        double mean = line_sum(x, lines, line) / lines.length;
        double flow = 2 * get(out_grad, line) / (lines.length - correction);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, flow * (get(x, i) - mean));
        }
    }
    return OPCONFORM_OK;
}

int opconform_amax(const Tensor *x, const int64_t *axis, bool keepdim, Tensor *out,
                   OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count)
        put(out, line, get(x, on_line(lines, line, line_argmax(x, lines, line))));
    return OPCONFORM_OK;
}

int opconform_amax_grad(const Tensor *x, const int64_t *axis, bool keepdim, const Tensor *out,
                        const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_or_all(x, axis);
    EACH(line, lines.count) {
        int64_t ties = 0;
        EACH(k, lines.length) ties += get(x, on_line(lines, line, k)) == get(out, line);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, get(x, i) == get(out, line) ? get(out_grad, line) / ties : 0);
        }
    }
    return OPCONFORM_OK;
}

int opconform_argmax(const Tensor *x, int64_t axis, bool keepdim, Tensor *out,
                     OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) ((int64_t *)out->data)[line] = line_argmax(x, lines, line);
    return OPCONFORM_OK;
}

int opconform_cumsum(const Tensor *x, int64_t axis, Tensor *out, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        double total = 0;
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(out, i, total += get(x, i));
        }
    }
    return OPCONFORM_OK;
}

int opconform_cumsum_grad(const Tensor *x, int64_t axis, const Tensor *out, const Tensor *out_grad,
                          Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        double total = 0;
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, lines.length - 1 - k);
            put(x_grad, i, total += get(out_grad, i));
        }
    }
    return OPCONFORM_OK;
}

/* Whether element i is taken before element j. Of two that tie, the first is. */
static bool precedes(const Tensor *x, int64_t i, int64_t j, bool largest) {
    double a = get(x, largest ? i : j), b = get(x, largest ? j : i);
    return exceeds(a, b) || (!exceeds(b, a) && i < j);
}

int opconform_topk(const Tensor *x, int64_t k, int64_t axis, bool largest, Tensor *out,
                   Tensor *indices, OpconformCall *call) {
    Lines lines = lines_along(x, axis), taken = lines_along(out, axis);
    EACH(line, lines.count) {
        int64_t last = -1;
        EACH(rank, k) {
            int64_t best = -1, position = 0;
            EACH(at, lines.length) {
                int64_t i = on_line(lines, line, at);
                if (last >= 0 && !precedes(x, last, i, largest)) continue;
                if (best < 0 || precedes(x, i, best, largest)) best = i, position = at;
            }
            put(out, on_line(taken, line, rank), get(x, last = best));
            ((int64_t *)indices->data)[on_line(taken, line, rank)] = position;
        }
    }
    return OPCONFORM_OK;
}

int opconform_topk_grad(const Tensor *x, int64_t k, int64_t axis, bool largest, const Tensor *out,
                        const Tensor *indices, const Tensor *out_grad, Tensor *x_grad,
                        OpconformCall *call) {
    Lines lines = lines_along(x, axis), taken = lines_along(out, axis);
    EACH(i, count(x)) put(x_grad, i, 0);
    EACH(line, lines.count)
        EACH(rank, k) {
            int64_t i = on_line(taken, line, rank);
            put(x_grad, on_line(lines, line, get_index(indices, i)), get(out_grad, i));
        }
    return OPCONFORM_OK;
}
