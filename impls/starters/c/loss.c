/* Losses. A reduced one is 0-d, and every index of a 0-d tensor reads its one element. */

/* Stores one loss if they are not reduced, and gives it back. */
static double kept(Tensor *out, int64_t i, double loss) {
    if (out->ndim) put(out, i, loss);
    return loss;
}

static double divisor(const char *reduction, int64_t terms) {
    return strstr(reduction, "mean") ? terms : 1;
}

int opconform_mse_loss(const Tensor *x, const Tensor *target, const char *reduction, Tensor *out,
                       OpconformCall *call) {
    double total = 0;
    EACH(i, count(x)) {
        double v = get(x, i), t = get(target, i);
        total += kept(out, i, (v - t) * (v - t));
    }
    if (!out->ndim) put(out, 0, total / divisor(reduction, count(x)));
    return OPCONFORM_OK;
}

int opconform_mse_loss_grad(const Tensor *x, const Tensor *target, const char *reduction,
                            const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                            Tensor *target_grad, OpconformCall *call) {
    EACH(i, count(x)) {
        double flow = get(out_grad, i) / divisor(reduction, count(x));
        put(x_grad, i, 2 * flow * (get(x, i) - get(target, i)));
        put(target_grad, i, 2 * flow * (get(target, i) - get(x, i)));
    }
    return OPCONFORM_OK;
}

int opconform_binary_cross_entropy_with_logits(const Tensor *x, const Tensor *target,
                                               const char *reduction, Tensor *out,
                                               OpconformCall *call) {
    double total = 0;
    EACH(i, count(x)) {
        double v = get(x, i), t = get(target, i);
        total += kept(out, i, t * log1p_exp(-v) + (1 - t) * log1p_exp(v));
    }
    if (!out->ndim) put(out, 0, total / divisor(reduction, count(x)));
    return OPCONFORM_OK;
}

int opconform_binary_cross_entropy_with_logits_grad(const Tensor *x, const Tensor *target,
                                                    const char *reduction, const Tensor *out,
                                                    const Tensor *out_grad, Tensor *x_grad,
                                                    OpconformCall *call) {
    EACH(i, count(x)) {
        double flow = get(out_grad, i) / divisor(reduction, count(x));
        put(x_grad, i, flow * (logistic(get(x, i)) - get(target, i)));
    }
    return OPCONFORM_OK;
}

static int64_t kl_terms(const Tensor *x, const char *reduction) {
    return strcmp(reduction, "batchmean") ? count(x) : x->shape[0];
}

int opconform_kl_div(const Tensor *x, const Tensor *target, const char *reduction, Tensor *out,
                     OpconformCall *call) {
    double total = 0;
    EACH(i, count(x)) {
        double v = get(x, i), t = get(target, i);
        total += kept(out, i, t == 0 ? 0 : t * (log(t) - v));
    }
    if (!out->ndim) put(out, 0, total / divisor(reduction, kl_terms(x, reduction)));
    return OPCONFORM_OK;
}

int opconform_kl_div_grad(const Tensor *x, const Tensor *target, const char *reduction,
                          const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                          OpconformCall *call) {
    EACH(i, count(x)) {
        double flow = get(out_grad, i) / divisor(reduction, kl_terms(x, reduction));
        put(x_grad, i, -flow * get(target, i));
    }
    return OPCONFORM_OK;
}

static int64_t counted_rows(const Tensor *target, int64_t ignore_index) {
    int64_t rows = 0;
    EACH(n, count(target)) rows += get_index(target, n) != ignore_index;
    return rows;
}

int opconform_cross_entropy(const Tensor *logits, const Tensor *target, int64_t ignore_index,
                            double label_smoothing, const char *reduction, Tensor *out,
                            OpconformCall *call) {
    Lines rows = lines_along(logits, 1);
    double total = 0;
    EACH(n, rows.count) {
        int64_t label = get_index(target, n), C = rows.length;
        double loss = 0, smoothed = 0;
        if (label != ignore_index) {
            LogSum sum = log_sum(logits, rows, n);
            EACH(c, label_smoothing ? C : 0)
                smoothed -= log_probability(get(logits, n * C + c), sum);
            loss = -(1 - label_smoothing) * log_probability(get(logits, n * C + label), sum);
        }
        total += kept(out, n, loss + label_smoothing * smoothed / C);
    }
    if (!out->ndim) put(out, 0, total / divisor(reduction, counted_rows(target, ignore_index)));
    return OPCONFORM_OK;
}

int opconform_cross_entropy_grad(const Tensor *logits, const Tensor *target, int64_t ignore_index,
                                 double label_smoothing, const char *reduction, const Tensor *out,
                                 const Tensor *out_grad, Tensor *logits_grad, OpconformCall *call) {
    Lines rows = lines_along(logits, 1);
    double terms = divisor(reduction, counted_rows(target, ignore_index));
    EACH(n, rows.count) {
        int64_t label = get_index(target, n), C = rows.length;
        LogSum sum = log_sum(logits, rows, n);
        double flow = get(out_grad, n) / terms;
        EACH(c, C) {
            double wanted = (1 - label_smoothing) * (c == label) + label_smoothing / C;
            double excess = exp(log_probability(get(logits, n * C + c), sum)) - wanted;
            put(logits_grad, n * C + c, label == ignore_index ? 0 : flow * excess);
        }
    }
    return OPCONFORM_OK;
}
