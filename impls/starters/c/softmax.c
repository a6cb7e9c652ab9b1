/* Softmax and its relatives. */

int opconform_softmax(const Tensor *x, int64_t axis, Tensor *out, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        LogSum sum = log_sum(x, lines, line);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(out, i, exp(log_probability(get(x, i), sum)));
        }
    }
    return OPCONFORM_OK;
}

int opconform_softmax_grad(const Tensor *x, int64_t axis, const Tensor *out, const Tensor *out_grad,
                           Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        double dot = line_dot(out, out_grad, lines, line);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, get(out, i) * (get(out_grad, i) - dot));
        }
    }
    return OPCONFORM_OK;
}

int opconform_log_softmax(const Tensor *x, int64_t axis, Tensor *out, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        LogSum sum = log_sum(x, lines, line);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(out, i, log_probability(get(x, i), sum));
        }
    }
    return OPCONFORM_OK;
}

int opconform_log_softmax_grad(const Tensor *x, int64_t axis, const Tensor *out,
                               const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        LogSum sum = log_sum(x, lines, line);
        double total = line_sum(out_grad, lines, line);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, get(out_grad, i) - exp(log_probability(get(x, i), sum)) * total);
        }
    }
    return OPCONFORM_OK;
}

int opconform_logsumexp(const Tensor *x, int64_t axis, bool keepdim, Tensor *out,
                        OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        LogSum sum = log_sum(x, lines, line);
        put(out, line, sum.top + sum.rest);
    }
    return OPCONFORM_OK;
}

int opconform_logsumexp_grad(const Tensor *x, int64_t axis, bool keepdim, const Tensor *out,
                             const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    Lines lines = lines_along(x, axis);
    EACH(line, lines.count) {
        LogSum sum = log_sum(x, lines, line);
        EACH(k, lines.length) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, get(out_grad, line) * exp(log_probability(get(x, i), sum)));
        }
    }
    return OPCONFORM_OK;
}
