/* Normalisations. */

static double sum_at(const Tensor *x, const Tensor *residual, int64_t i) {
    return get(x, i) + get_or(residual, i, 0);
}

static double inverse_rms(const Tensor *x, const Tensor *residual, int64_t row, double eps) {
    int64_t width = size_back(x, 1);
    double squares = 0;
    EACH(d, width) squares += pow(sum_at(x, residual, row * width + d), 2);
    return 1 / sqrt(squares / width + eps);
}

static void rms_forward(const Tensor *x, const Tensor *residual, const Tensor *weight, double eps,
                        Tensor *out) {
    Lines rows = lines_along(x, -1);
    EACH(row, rows.count) {
        double scale = inverse_rms(x, residual, row, eps);
        EACH(d, rows.length) {
            int64_t i = on_line(rows, row, d);
            put(out, i, sum_at(x, residual, i) * scale * get(weight, d));
        }
    }
}

static void rms_backward(const Tensor *x, const Tensor *residual, const Tensor *weight, double eps,
                         const Tensor *out_grad, const Tensor *summed_grad, Tensor *x_grad,
                         Tensor *residual_grad, Tensor *weight_grad) {
    Lines rows = lines_along(x, -1);
    double *weight_sums = zeros(rows.length);
    EACH(row, rows.count) {
        double scale = inverse_rms(x, residual, row, eps), along = 0;
        EACH(d, rows.length) {
            int64_t i = on_line(rows, row, d);
            double product = get(out_grad, i) * sum_at(x, residual, i) * scale;
            weight_sums[d] += product;
            along += product * get(weight, d) / rows.length;
        }
        EACH(d, rows.length) {
            int64_t i = on_line(rows, row, d);
            double unit = sum_at(x, residual, i) * scale;
            double flow = scale * (get(out_grad, i) * get(weight, d) - unit * along);
            put(x_grad, i, flow + get_or(summed_grad, i, 0));
            put(residual_grad, i, flow + get_or(summed_grad, i, 0));
        }
    }
    store(weight_grad, weight_sums);
}

int opconform_rms_norm(const Tensor *x, const Tensor *weight, double eps, Tensor *out,
                       OpconformCall *call) {
    rms_forward(x, NULL, weight, eps, out);
    return OPCONFORM_OK;
}

int opconform_rms_norm_grad(const Tensor *x, const Tensor *weight, double eps, const Tensor *out,
                            const Tensor *out_grad, Tensor *x_grad, Tensor *weight_grad,
                            OpconformCall *call) {
    rms_backward(x, NULL, weight, eps, out_grad, NULL, x_grad, NULL, weight_grad);
    return OPCONFORM_OK;
}

int opconform_add_rms_norm(const Tensor *x, const Tensor *residual, const Tensor *weight,
                           double eps, Tensor *out, Tensor *summed, OpconformCall *call) {
    rms_forward(x, residual, weight, eps, out);
    EACH(i, count(x)) put(summed, i, sum_at(x, residual, i));
    return OPCONFORM_OK;
}

int opconform_add_rms_norm_grad(const Tensor *x, const Tensor *residual, const Tensor *weight,
                                double eps, const Tensor *out, const Tensor *summed,
                                const Tensor *out_grad, const Tensor *summed_grad, Tensor *x_grad,
                                Tensor *residual_grad, Tensor *weight_grad, OpconformCall *call) {
    rms_backward(x, residual, weight, eps, out_grad, summed_grad, x_grad, residual_grad,
                 weight_grad);
    return OPCONFORM_OK;
}

/* The elements fall into runs of `run`, which go in turn to `count` groups. Each group is
 * normalised on its own. Likewise, runs of `plane` elements go to `channels` weights in turn. */
typedef struct {
    int64_t count, run, plane, channels;
} Groups;

static int64_t group_of(Groups groups, int64_t i) { return i / groups.run % groups.count; }

static int64_t channel_of(Groups groups, int64_t i) { return i / groups.plane % groups.channels; }

typedef struct {
    double *mean, *variance;
} Moments;

/* Each group's mean and variance: the given ones, or else those of x. */
static Moments moments_of(const Tensor *x, Groups groups, const Tensor *mean,
                          const Tensor *variance) {
    Moments moments = {zeros(groups.count), zeros(groups.count)};
    if (mean) {
        EACH(g, groups.count) moments.mean[g] = get(mean, g);
        EACH(g, groups.count) moments.variance[g] = get(variance, g);
        return moments;
    }
    double size = (double)count(x) / groups.count;
    EACH(i, count(x)) moments.mean[group_of(groups, i)] += get(x, i);
    EACH(g, groups.count) moments.mean[g] /= size;
    EACH(i, count(x)) {
        int64_t g = group_of(groups, i);
        moments.variance[g] += pow(get(x, i) - moments.mean[g], 2);
    }
    EACH(g, groups.count) moments.variance[g] /= size;
    return moments;
}

/* Frees the moments, as the next function does. */
static void normalise(const Tensor *x, const Tensor *weight, const Tensor *bias, double eps,
                      Groups groups, Moments moments, Tensor *out) {
    EACH(i, count(x)) {
        int64_t g = group_of(groups, i), c = channel_of(groups, i);
        double unit = (get(x, i) - moments.mean[g]) / sqrt(moments.variance[g] + eps);
        put(out, i, unit * get_or(weight, c, 1) + get_or(bias, c, 0));
    }
    free(moments.mean), free(moments.variance);
}

/* `are_own` says that the moments are those of x, so that the gradient flows through them too. */
static void normalise_backward(const Tensor *x, const Tensor *weight, double eps, Groups groups,
                               Moments moments, bool are_own, const Tensor *out_grad,
                               Tensor *x_grad, Tensor *weight_grad, Tensor *bias_grad) {
    double *weight_sums = zeros(groups.channels), *bias_sums = zeros(groups.channels);
    double *flows = zeros(groups.count), *along = zeros(groups.count);
    double size = (double)count(x) / groups.count;
    EACH(i, count(x)) {
        int64_t g = group_of(groups, i), c = channel_of(groups, i);
        double unit = (get(x, i) - moments.mean[g]) / sqrt(moments.variance[g] + eps);
        weight_sums[c] += get(out_grad, i) * unit;
        bias_sums[c] += get(out_grad, i);
        flows[g] += get(out_grad, i) * get_or(weight, c, 1);
        along[g] += get(out_grad, i) * get_or(weight, c, 1) * unit;
    }
    EACH(i, count(x)) {
        int64_t g = group_of(groups, i);
        double spread = sqrt(moments.variance[g] + eps);
        double flow = get(out_grad, i) * get_or(weight, channel_of(groups, i), 1);
        if (are_own) flow -= (flows[g] + (get(x, i) - moments.mean[g]) / spread * along[g]) / size;
        put(x_grad, i, flow / spread);
    }
    store(weight_grad, weight_sums), store(bias_grad, bias_sums);
    free(flows), free(along), free(moments.mean), free(moments.variance);
}

static Groups rows_of(const Tensor *x) {
    Lines rows = lines_along(x, -1);
    return (Groups){rows.count, rows.length, 1, rows.length};
}

int opconform_layer_norm(const Tensor *x, const Tensor *weight, const Tensor *bias, double eps,
                         Tensor *out, OpconformCall *call) {
    normalise(x, weight, bias, eps, rows_of(x), moments_of(x, rows_of(x), NULL, NULL), out);
    return OPCONFORM_OK;
}

int opconform_layer_norm_grad(const Tensor *x, const Tensor *weight, const Tensor *bias, double eps,
                              const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                              Tensor *weight_grad, Tensor *bias_grad, OpconformCall *call) {
    normalise_backward(x, weight, eps, rows_of(x), moments_of(x, rows_of(x), NULL, NULL), true,
                       out_grad, x_grad, weight_grad, bias_grad);
    return OPCONFORM_OK;
}

static Groups groups_of(const Tensor *x, int64_t num_groups) {
    int64_t channels = x->shape[1], plane = lines_along(x, 1).step;
    return (Groups){x->shape[0] * num_groups, channels / num_groups * plane, plane, channels};
}

int opconform_group_norm(const Tensor *x, const Tensor *weight, const Tensor *bias,
                         int64_t num_groups, double eps, Tensor *out, OpconformCall *call) {
    Groups groups = groups_of(x, num_groups);
    normalise(x, weight, bias, eps, groups, moments_of(x, groups, NULL, NULL), out);
    return OPCONFORM_OK;
}

int opconform_group_norm_grad(const Tensor *x, const Tensor *weight, const Tensor *bias,
                              int64_t num_groups, double eps, const Tensor *out,
                              const Tensor *out_grad, Tensor *x_grad, Tensor *weight_grad,
                              Tensor *bias_grad, OpconformCall *call) {
    Groups groups = groups_of(x, num_groups);
    normalise_backward(x, weight, eps, groups, moments_of(x, groups, NULL, NULL), true, out_grad,
                       x_grad, weight_grad, bias_grad);
    return OPCONFORM_OK;
}

static Groups channels_of(const Tensor *x) {
    int64_t plane = lines_along(x, 1).step;
    return (Groups){x->shape[1], plane, plane, x->shape[1]};
}

int opconform_batch_norm(const Tensor *x, Tensor *running_mean, Tensor *running_var,
                         const Tensor *weight, const Tensor *bias, bool training, double momentum,
                         double eps, Tensor *out, OpconformCall *call) {
    Groups groups = channels_of(x);
    Moments moments = moments_of(x, groups, training ? NULL : running_mean, running_var);
    double size = (double)count(x) / groups.count;
    EACH(c, training ? groups.count : 0) {
        double unbiased = moments.variance[c] * size / (size - 1);
        put(running_mean, c, (1 - momentum) * get(running_mean, c) + momentum * moments.mean[c]);
        put(running_var, c, (1 - momentum) * get(running_var, c) + momentum * unbiased);
    }
    normalise(x, weight, bias, eps, groups, moments, out);
    return OPCONFORM_OK;
}

int opconform_batch_norm_grad(const Tensor *x, const Tensor *running_mean,
                              const Tensor *running_var, const Tensor *weight, const Tensor *bias,
                              bool training, double momentum, double eps, const Tensor *out,
                              const Tensor *out_grad, Tensor *x_grad, Tensor *weight_grad,
                              Tensor *bias_grad, OpconformCall *call) {
    Groups groups = channels_of(x);
    Moments moments = moments_of(x, groups, training ? NULL : running_mean, running_var);
    normalise_backward(x, weight, eps, groups, moments, training, out_grad, x_grad, weight_grad,
                       bias_grad);
    return OPCONFORM_OK;
}
