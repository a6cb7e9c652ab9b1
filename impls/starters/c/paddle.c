/* The seven operators that come from PaddlePaddle. These refuse invalid calls. */

static void add(Tensor *t, int64_t i, double value) {
    if (t) put(t, i, get(t, i) + value);
}

static void clear(Tensor *t) {
    for (int64_t i = 0, n = t ? count(t) : 0; i < n; i++) put(t, i, 0);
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

static double sign(double value) { return (value > 0) - (value < 0); }

int opconform_l1_norm(const Tensor *x, Tensor *out, OpconformCall *call) {
    REQUIRE(is_real(x), "x must be float32 or float64");
    double total = 0;
    for (int64_t i = 0, n = count(x); i < n; i++) total += fabs(get(x, i));
    put(out, 0, total);
    return OPCONFORM_OK;
}

int opconform_l1_norm_grad(const Tensor *x, const Tensor *out, const Tensor *out_grad,
                           Tensor *x_grad, OpconformCall *call) {
    REQUIRE(count(out_grad) == 1, "out_grad must have one element");
    for (int64_t i = 0, n = count(x); i < n; i++)
        put(x_grad, i, sign(get(x, i)) * get(out_grad, 0));
    return OPCONFORM_OK;
}

static bool has_axis(const Tensor *t, int64_t axis) {
    int rank = t->ndim ? t->ndim : 1;
    return -rank <= axis && axis < rank;
}

static double norm_start(double p) { return p == -INFINITY ? INFINITY : 0; }

static double norm_add(double total, double value, double p) {
    double size = fabs(value);
    if (p == 0) return total + (size != 0);
    if (!isinf(p)) return total + pow(size, p);
    return isnan(size) || (p > 0 ? size > total : size < total) ? size : total;
}

static double norm_finish(double total, double p) {
    return p == 0 || isinf(p) ? total : pow(total, 1 / p);
}

/* `ties` is the number of elements as large as the norm. */
static double norm_slope(double value, double norm, double p, int64_t ties) {
    if (p == 0 || value == 0 || norm == 0) return 0;
    if (isinf(p)) return fabs(value) == norm ? sign(value) / (double)ties : 0;
    return sign(value) * pow(fabs(value) / norm, p - 1);
}

static double line_norm(const Tensor *x, Lines lines, int64_t line, double p) {
    double total = norm_start(p);
    for (int64_t k = 0; k < lines.length; k++)
        total = norm_add(total, get(x, on_line(lines, line, k)), p);
    return lines.length ? norm_finish(total, p) : 0;
}

int opconform_p_norm(const Tensor *x, double porder, int64_t axis, double epsilon, bool keepdim,
                     bool asvector, Tensor *out, OpconformCall *call) {
    REQUIRE(is_real(x), "x must be float32 or float64");
    REQUIRE(has_axis(x, axis), "axis is %lld, but x has rank %d", (long long)axis, x->ndim);
    Lines lines = asvector ? (Lines){1, count(x), 1} : lines_along(x, axis);
    for (int64_t line = 0; line < lines.count; line++)
        put(out, line, line_norm(x, lines, line, porder));
    return OPCONFORM_OK;
}

int opconform_p_norm_grad(const Tensor *x, double porder, int64_t axis, double epsilon,
                          bool keepdim, bool asvector, const Tensor *out, const Tensor *out_grad,
                          Tensor *x_grad, OpconformCall *call) {
    REQUIRE(same_shape(out, out_grad), "out_grad must have the shape of out");
    Lines lines = asvector ? (Lines){1, count(x), 1} : lines_along(x, axis);
    for (int64_t line = 0; line < lines.count; line++) {
        double norm = line_norm(x, lines, line, porder);
        int64_t ties = 0;
        for (int64_t k = 0; k < lines.length; k++)
            ties += fabs(get(x, on_line(lines, line, k))) == norm;
        for (int64_t k = 0; k < lines.length; k++) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, norm_slope(get(x, i), norm, porder, ties) * get(out_grad, line));
        }
    }
    return OPCONFORM_OK;
}

int opconform_norm(const Tensor *x, int64_t axis, double epsilon, bool is_test, Tensor *out,
                   Tensor *norm, OpconformCall *call) {
    REQUIRE(is_real(x), "x must be float32 or float64");
    REQUIRE(has_axis(x, axis), "axis is %lld, but x has rank %d", (long long)axis, x->ndim);
    Lines lines = lines_along(x, axis);
    for (int64_t line = 0; line < lines.count; line++) {
        double length = sqrt(line_dot(x, x, lines, line) + epsilon);
        put(norm, line, length);
        for (int64_t k = 0; k < lines.length; k++)
            put(out, on_line(lines, line, k), get(x, on_line(lines, line, k)) / length);
    }
    return OPCONFORM_OK;
}

int opconform_norm_grad(const Tensor *x, int64_t axis, double epsilon, bool is_test,
                        const Tensor *out, const Tensor *norm, const Tensor *out_grad,
                        Tensor *x_grad, OpconformCall *call) {
    REQUIRE(same_shape(x, out_grad), "out_grad must have the shape of x");
    Lines lines = lines_along(x, axis);
    for (int64_t line = 0; line < lines.count; line++) {
        double squared = line_dot(x, x, lines, line) + epsilon;
        double along = line_dot(x, out_grad, lines, line) / squared;
        for (int64_t k = 0; k < lines.length; k++) {
            int64_t i = on_line(lines, line, k);
            put(x_grad, i, (get(out_grad, i) - get(x, i) * along) / sqrt(squared));
        }
    }
    return OPCONFORM_OK;
}

/* The number of elements that two tensors broadcast to, or -1 if they cannot. */
static int64_t broadcast_count(const Tensor *a, const Tensor *b) {
    int64_t elements = 1;
    for (int back = 1; back <= a->ndim || back <= b->ndim; back++) {
        int64_t left = size_back(a, back), right = size_back(b, back);
        if (left != right && left != 1 && right != 1) return -1;
        elements *= left == 1 ? right : left;
    }
    return elements;
}

/* The element of `t` that lands at position i when it is broadcast with `other`. */
static int64_t source(const Tensor *t, const Tensor *other, int64_t i) {
    int64_t element = 0, step = 1;
    for (int back = 1; back <= t->ndim; back++) {
        int64_t own = size_back(t, back), size = own == 1 ? size_back(other, back) : own;
        if (own != 1) element += i % size * step;
        i /= size;
        step *= own;
    }
    return element;
}

static double difference(const Tensor *x, const Tensor *y, int64_t i) {
    return get(x, source(x, y, i)) - get(y, source(y, x, i));
}

static double distance(const Tensor *x, const Tensor *y, double p) {
    int64_t n = broadcast_count(x, y);
    double total = norm_start(p);
    for (int64_t i = 0; i < n; i++) total = norm_add(total, difference(x, y, i), p);
    return n ? norm_finish(total, p) : 0;
}

int opconform_dist(const Tensor *x, const Tensor *y, double p, Tensor *out,
                   OpconformCall *call) {
    REQUIRE(is_real(x) && is_real(y), "x and y must be float32 or float64");
    REQUIRE(broadcast_count(x, y) >= 0, "the shapes of x and y cannot broadcast");
    put(out, 0, distance(x, y, p));
    return OPCONFORM_OK;
}

int opconform_dist_grad(const Tensor *x, const Tensor *y, double p, const Tensor *out,
                        const Tensor *out_grad, Tensor *x_grad, Tensor *y_grad,
                        OpconformCall *call) {
    REQUIRE(count(out_grad) == 1, "out_grad must have one element");
    double norm = distance(x, y, p);
    int64_t n = broadcast_count(x, y), ties = 0;
    for (int64_t i = 0; i < n; i++) ties += fabs(difference(x, y, i)) == norm;
    clear(x_grad);
    clear(y_grad);
    for (int64_t i = 0; i < n; i++) {
        double gradient = norm_slope(difference(x, y, i), norm, p, ties) * get(out_grad, 0);
        add(x_grad, source(x, y, i), gradient);
        add(y_grad, source(y, x, i), -gradient);
    }
    return OPCONFORM_OK;
}

int opconform_huber_loss(const Tensor *input, const Tensor *label, double delta, Tensor *out,
                         Tensor *residual, OpconformCall *call) {
    REQUIRE(is_real(input) && is_real(label), "input and label must be float32 or float64");
    REQUIRE(same_shape(input, label), "input and label must have the same shape");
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
    REQUIRE(same_shape(input, out_grad), "out_grad must have the shape of input");
    for (int64_t i = 0, n = count(input); i < n; i++) {
        double gradient = clip(get(label, i) - get(input, i), -delta, delta) * get(out_grad, i);
        put(input_grad, i, -gradient);
        put(label_grad, i, gradient);
    }
    return OPCONFORM_OK;
}

int opconform_hardtanh(const Tensor *x, double t_min, double t_max, Tensor *out,
                       OpconformCall *call) {
    REQUIRE(is_real(x), "x must be float32 or float64");
    for (int64_t i = 0, n = count(x); i < n; i++) put(out, i, clip(get(x, i), t_min, t_max));
    return OPCONFORM_OK;
}

int opconform_hardtanh_grad(const Tensor *x, double t_min, double t_max, const Tensor *out,
                            const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    REQUIRE(same_shape(x, out_grad), "out_grad must have the shape of x");
    for (int64_t i = 0, n = count(x); i < n; i++)
        put(x_grad, i, t_min < get(x, i) && get(x, i) < t_max ? get(out_grad, i) : 0);
    return OPCONFORM_OK;
}

static bool is_index(const Tensor *t) {
    return t->dtype.code == OPCONFORM_INT && t->dtype.bits == 64;
}

typedef struct {
    const Tensor *label, *path, *code;
    int64_t classes;
} Tree;

static int64_t tree_width(Tree tree) {
    if (tree.path) return tree.path->shape[1];
    int64_t width = 0;
    while ((tree.classes - 1) >> width) width++;
    return width;
}

/* The node at step j of sample i. A negative one ends the path. */
static int64_t tree_node(Tree tree, int64_t i, int64_t j) {
    if (tree.path) return get_index(tree.path, i * tree.path->shape[1] + j);
    return ((get_index(tree.label, i) + tree.classes) >> (j + 1)) - 1;
}

static bool tree_bit(Tree tree, int64_t i, int64_t j) {
    if (tree.path) return get_index(tree.code, i * tree.path->shape[1] + j) != 0;
    return (get_index(tree.label, i) + tree.classes) >> j & 1;
}

static int check_tree(const Tensor *x, const Tensor *w, const Tensor *bias, Tree tree,
                      OpconformCall *call) {
    REQUIRE(is_real(x) && is_real(w) && (!bias || is_real(bias)),
            "x, w and bias must be float32 or float64");
    REQUIRE(x->ndim == 2 && w->ndim == 2 && x->shape[1] == w->shape[1],
            "x and w must have shapes [N, D] and [C, D]");
    int64_t samples = x->shape[0], rows = w->shape[0];
    REQUIRE(is_index(tree.label) && tree.label->ndim && tree.label->shape[0] == samples &&
            count(tree.label) == samples, "label must be int64, of shape [N] or [N, 1]");
    REQUIRE(!bias || count(bias) == rows, "bias must have one element for each row of w");
    REQUIRE(tree.classes >= 2, "Expected num_classes >= 2 (got %lld)", (long long)tree.classes);
    if (!tree.path) {
        REQUIRE(rows >= tree.classes - 1, "w must have num_classes - 1 rows");
        for (int64_t i = 0; i < samples; i++)
            REQUIRE(0 <= get_index(tree.label, i) && get_index(tree.label, i) < tree.classes,
                    "labels must be at least 0 and below num_classes");
        return OPCONFORM_OK;
    }
    REQUIRE(tree.code && is_index(tree.path) && is_index(tree.code) && tree.path->ndim == 2 &&
            tree.path->shape[0] == samples && same_shape(tree.path, tree.code),
            "path and code must be int64, of one shape [N, L]");
    for (int64_t i = 0; i < samples; i++)
        for (int64_t j = 0; j < tree_width(tree) && tree_node(tree, i, j) >= 0; j++)
            REQUIRE(tree_node(tree, i, j) < rows, "path holds a node past the rows of w");
    return OPCONFORM_OK;
}

static double logit(const Tensor *x, const Tensor *w, const Tensor *bias, int64_t i, int64_t node) {
    double total = bias ? get(bias, node) : 0;
    for (int64_t d = 0, features = x->shape[1]; d < features; d++)
        total += get(w, node * features + d) * get(x, i * features + d);
    return clip(total, -40, 40);
}

int opconform_hsigmoid_loss(const Tensor *x, const Tensor *label, const Tensor *w,
                            const Tensor *bias, const Tensor *path, const Tensor *code,
                            int64_t num_classes, bool is_sparse, Tensor *out, Tensor *pre_out,
                            OpconformCall *call) {
    Tree tree = {label, path, code, num_classes};
    int status = check_tree(x, w, bias, tree, call);
    if (status != OPCONFORM_OK) return status;
    for (int64_t i = 0, width = tree_width(tree); i < x->shape[0]; i++) {
        double loss = 0;
        bool live = true;
        for (int64_t j = 0; j < width; j++) {
            live = live && tree_node(tree, i, j) >= 0;
            double z = live ? logit(x, w, bias, i, tree_node(tree, i, j)) : 0;
            double softplus = log1p(exp(z));
            put(pre_out, i * width + j, softplus);
            loss += softplus - tree_bit(tree, i, j) * z;
        }
        put(out, i, loss);
    }
    return OPCONFORM_OK;
}

int opconform_hsigmoid_loss_grad(const Tensor *x, const Tensor *label, const Tensor *w,
                                 const Tensor *bias, const Tensor *path, const Tensor *code,
                                 int64_t num_classes, bool is_sparse, const Tensor *out,
                                 const Tensor *pre_out, const Tensor *out_grad, Tensor *x_grad,
                                 Tensor *w_grad, Tensor *bias_grad, OpconformCall *call) {
    Tree tree = {label, path, code, num_classes};
    int status = check_tree(x, w, bias, tree, call);
    if (status != OPCONFORM_OK) return status;
    REQUIRE(same_shape(out, out_grad), "out_grad must have the shape of out");
    clear(x_grad);
    clear(w_grad);
    clear(bias_grad);
    for (int64_t i = 0, width = tree_width(tree), features = x->shape[1]; i < x->shape[0]; i++) {
        for (int64_t j = 0; j < width && tree_node(tree, i, j) >= 0; j++) {
            int64_t node = tree_node(tree, i, j);
            double sigmoid = 1 / (1 + exp(-logit(x, w, bias, i, node)));
            double slope = (sigmoid - tree_bit(tree, i, j)) * get(out_grad, i);
            add(bias_grad, node, slope);
            for (int64_t d = 0; d < features; d++) {
                add(x_grad, i * features + d, slope * get(w, node * features + d));
                add(w_grad, node * features + d, slope * get(x, i * features + d));
            }
        }
    }
    return OPCONFORM_OK;
}
