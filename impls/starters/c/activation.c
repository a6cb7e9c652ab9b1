/* Activations, alone and gated. */

static double silu_of(double x) { return x * logistic(x); }

static double silu_slope(double x) { return logistic(x) * (1 + x * logistic(-x)); }

/* Twice the argument of tanh in that form of gelu. The first factor is 2 * sqrt(2 / pi). */
static double gelu_logit(double x) { return 1.5957691216057308 * (x + 0.044715 * x * x * x); }

static double gelu_of(double x, bool is_tanh) {
    return x * (is_tanh ? logistic(gelu_logit(x)) : erfc(-x / sqrt(2)) / 2);
}

static double gelu_slope(double x, bool is_tanh) {
    if (!is_tanh) return erfc(-x / sqrt(2)) / 2 + x * exp(-x * x / 2) / sqrt(2 * acos(-1));
    double logit = gelu_logit(x), steepness = 1.5957691216057308 * (1 + 3 * 0.044715 * x * x);
    return logistic(logit) * (1 + x * logistic(-logit) * steepness);
}

static double mish_slope(double x) {
    double soft = log1p_exp(x);
    return tanh(soft) + x * logistic(x) / (cosh(soft) * cosh(soft));
}

int opconform_relu(const Tensor *x, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, v < 0 ? 0 : v);
    }
    return OPCONFORM_OK;
}

int opconform_relu_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                        OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * (v > 0));
    }
    return OPCONFORM_OK;
}

int opconform_leaky_relu(const Tensor *x, double negative_slope, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, v > 0 ? v : negative_slope * v);
    }
    return OPCONFORM_OK;
}

int opconform_leaky_relu_grad(const Tensor *x, double negative_slope, const Tensor *out,
                              const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * (v > 0 ? 1 : negative_slope));
    }
    return OPCONFORM_OK;
}

int opconform_elu(const Tensor *x, double alpha, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, v > 0 ? v : alpha * expm1(v));
    }
    return OPCONFORM_OK;
}

int opconform_elu_grad(const Tensor *x, double alpha, const Tensor *out, const Tensor *out_grad,
                       Tensor *x_grad, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * (v > 0 ? 1 : alpha * exp(v)));
    }
    return OPCONFORM_OK;
}

int opconform_gelu(const Tensor *x, const char *approximate, Tensor *out, OpconformCall *call) {
    bool is_tanh = !strcmp(approximate, "tanh");
    EACH(i, count(x)) put(out, i, gelu_of(get(x, i), is_tanh));
    return OPCONFORM_OK;
}

int opconform_gelu_grad(const Tensor *x, const char *approximate, const Tensor *out,
                        const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    bool is_tanh = !strcmp(approximate, "tanh");
    EACH(i, count(x)) put(x_grad, i, get(out_grad, i) * gelu_slope(get(x, i), is_tanh));
    return OPCONFORM_OK;
}

int opconform_silu(const Tensor *x, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, silu_of(v));
    }
    return OPCONFORM_OK;
}

int opconform_silu_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                        OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * silu_slope(v));
    }
    return OPCONFORM_OK;
}

int opconform_sigmoid(const Tensor *x, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, logistic(v));
    }
    return OPCONFORM_OK;
}

int opconform_sigmoid_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad,
                           Tensor *x_grad, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * logistic(v) * logistic(-v));
    }
    return OPCONFORM_OK;
}

int opconform_tanh(const Tensor *x, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, tanh(v));
    }
    return OPCONFORM_OK;
}

int opconform_tanh_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                        OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * pow(cosh(v), -2));
    }
    return OPCONFORM_OK;
}

int opconform_softplus(const Tensor *x, double beta, double threshold, Tensor *out,
                       OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, beta * v > threshold ? v : log1p_exp(beta * v) / beta);
    }
    return OPCONFORM_OK;
}

int opconform_softplus_grad(const Tensor *x, double beta, double threshold, const Tensor *out,
                            const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * (beta * v > threshold ? 1 : logistic(beta * v)));
    }
    return OPCONFORM_OK;
}

int opconform_mish(const Tensor *x, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, v * tanh(log1p_exp(v)));
    }
    return OPCONFORM_OK;
}

int opconform_mish_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                        OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * mish_slope(v));
    }
    return OPCONFORM_OK;
}

int opconform_hardswish(const Tensor *x, Tensor *out, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(out, i, v * (clip(v + 3, 0, 6) / 6));
    }
    return OPCONFORM_OK;
}

int opconform_hardswish_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad,
                             Tensor *x_grad, OpconformCall *call) {
    EACH(i, count(x)) {
        double v = get(x, i);
        put(x_grad, i, get(out_grad, i) * (v <= -3 ? 0 : v < 3 ? (2 * v + 3) / 6 : 1));
    }
    return OPCONFORM_OK;
}

int opconform_swiglu(const Tensor *gate, const Tensor *up, Tensor *out, OpconformCall *call) {
    EACH(i, count(gate)) put(out, i, silu_of(get(gate, i)) * get(up, i));
    return OPCONFORM_OK;
}

int opconform_swiglu_grad(const Tensor *gate, const Tensor *up, const Tensor *out,
                          const Tensor *out_grad, Tensor *gate_grad, Tensor *up_grad,
                          OpconformCall *call) {
    EACH(i, count(gate)) {
        put(gate_grad, i, get(out_grad, i) * get(up, i) * silu_slope(get(gate, i)));
        put(up_grad, i, get(out_grad, i) * silu_of(get(gate, i)));
    }
    return OPCONFORM_OK;
}

int opconform_geglu(const Tensor *gate, const Tensor *up, const char *approximate, Tensor *out,
                    OpconformCall *call) {
    bool is_tanh = !strcmp(approximate, "tanh");
    EACH(i, count(gate)) put(out, i, gelu_of(get(gate, i), is_tanh) * get(up, i));
    return OPCONFORM_OK;
}

int opconform_geglu_grad(const Tensor *gate, const Tensor *up, const char *approximate,
                         const Tensor *out, const Tensor *out_grad, Tensor *gate_grad,
                         Tensor *up_grad, OpconformCall *call) {
    bool is_tanh = !strcmp(approximate, "tanh");
    EACH(i, count(gate)) {
        put(gate_grad, i, get(out_grad, i) * get(up, i) * gelu_slope(get(gate, i), is_tanh));
        put(up_grad, i, get(out_grad, i) * gelu_of(get(gate, i), is_tanh));
    }
    return OPCONFORM_OK;
}
