/* Attention, and rotary position embeddings. */

static double row_dot(const Tensor *a, int64_t a_row, const Tensor *b, int64_t b_row) {
    int64_t width = size_back(a, 1);
    double total = 0;
    EACH(d, width) total += get(a, a_row * width + d) * get(b, b_row * width + d);
    return total;
}

static double scale_of(const Tensor *q, const double *scale) {
    return scale ? *scale : 1 / sqrt((double)size_back(q, 1));
}

static double capped(double score, double softcap) {
    return softcap ? softcap * tanh(score / softcap) : score;
}

/* Turns scores into their softmax, or into zeros if all are -inf. */
static void soften(double *scores, int64_t n) {
    double top = -INFINITY, total = 0;
    EACH(s, n) if (exceeds(scores[s], top)) top = scores[s];
    EACH(s, n) total += scores[s] = top == -INFINITY ? 0 : exp(scores[s] - top);
    EACH(s, total == 0 ? 0 : n) scores[s] /= total;
}

/* The first row of k and v that a row of q attends to. */
static int64_t first_key(const Tensor *q, const Tensor *k, int64_t row) {
    return row / q->shape[2] / (q->shape[1] / k->shape[1]) * k->shape[2];
}

/* The weights that one row of q gives its keys. The caller frees them. */
static double *weights_of(const Tensor *q, const Tensor *k, const double *Q, const double *K,
                          const Tensor *mask, bool causal, double scale, const int64_t *window,
                          double softcap, int64_t row) {
    int64_t keys = k->shape[2], D = q->shape[3], query = row % q->shape[2];
    int64_t first = first_key(q, k, row);
    double *scores = zeros(keys);
    EACH(s, keys) {
        int64_t at = mask ? offset(mask, (mask->ndim == 2 ? query : row) * keys + s) : 0;
        bool sees = !(causal && s > query) && (!mask || ((const bool *)mask->data)[at]);
        if (window && llabs(query - s) >= *window) sees = false;
        double score = scale * dot(Q + row * D, K + (first + s) * D, D);
        scores[s] = sees ? capped(score, softcap) : -INFINITY;
    }
    soften(scores, keys);
    return scores;
}

int opconform_attention(const Tensor *q, const Tensor *k, const Tensor *v, const Tensor *mask,
                        bool causal, const double *scale, const int64_t *window, double softcap,
                        Tensor *out, OpconformCall *call) {
    int64_t S = k->shape[2], D = q->shape[3];
    double *Q = copy_of(q, get), *K = copy_of(k, get), *V = copy_of(v, get);
    double *sums = zeros(count(out)), factor = scale_of(q, scale);
    EACH(row, count(q) / D) {
        double *weights = weights_of(q, k, Q, K, mask, causal, factor, window, softcap, row);
        int64_t first = first_key(q, k, row);
        EACH(s, S) add_scaled(sums + row * D, weights[s], V + (first + s) * D, D);
        free(weights);
    }
    store(out, sums), free(Q), free(K), free(V);
    return OPCONFORM_OK;
}

int opconform_attention_grad(const Tensor *q, const Tensor *k, const Tensor *v, const Tensor *mask,
                             bool causal, const double *scale, const int64_t *window,
                             double softcap, const Tensor *out, const Tensor *out_grad,
                             Tensor *q_grad, Tensor *k_grad, Tensor *v_grad, OpconformCall *call) {
    int64_t S = k->shape[2], D = q->shape[3];
    double *Q = copy_of(q, get), *K = copy_of(k, get), *V = copy_of(v, get);
    double *G = copy_of(out_grad, get), factor = scale_of(q, scale);
    double *q_sums = zeros(count(q)), *k_sums = zeros(count(k)), *v_sums = zeros(count(v));
    EACH(row, count(q) / D) {
        double *weights = weights_of(q, k, Q, K, mask, causal, factor, window, softcap, row);
        double mean = row_dot(out_grad, row, out, row);
        EACH(s, S) {
            int64_t query = row * D, key = (first_key(q, k, row) + s) * D;
            double flow = weights[s] * (dot(G + query, V + key, D) - mean) * factor;
            if (softcap) flow /= pow(cosh(factor * dot(Q + query, K + key, D) / softcap), 2);
            add_scaled(q_sums + query, flow, K + key, D);
            add_scaled(k_sums + key, flow, Q + query, D);
            add_scaled(v_sums + key, weights[s], G + query, D);
        }
        free(weights);
    }
    store(q_grad, q_sums), store(k_grad, k_sums), store(v_grad, v_sums);
    free(Q), free(K), free(V), free(G);
    return OPCONFORM_OK;
}

/* The row of a cache that holds a token of the sequence to which a row of q belongs. */
static int64_t cached(const Tensor *q, const Tensor *cache, const Tensor *block_table, int64_t row,
                      int64_t token) {
    int64_t H = q->shape[1], T = cache->shape[1], G = cache->shape[2];
    int64_t page = get_index(block_table, row / H * block_table->shape[1] + token / T);
    return (page * T + token % T) * G + row % H / (H / G);
}

int opconform_paged_attention(const Tensor *q, const Tensor *k_cache, const Tensor *v_cache,
                              const Tensor *block_table, const Tensor *lengths, const double *scale,
                              const int64_t *window, double softcap, Tensor *out,
                              OpconformCall *call) {
    int64_t D = q->shape[2];
    EACH(row, count(q) / D) {
        int64_t length = get_index(lengths, row / q->shape[1]);
        int64_t first = window && *window < length ? length - *window : 0;
        double *weights = zeros(length - first);
        EACH(s, length - first) {
            int64_t key = cached(q, k_cache, block_table, row, first + s);
            weights[s] = capped(scale_of(q, scale) * row_dot(q, row, k_cache, key), softcap);
        }
        soften(weights, length - first);
        EACH(d, D) {
            double total = 0;
            EACH(s, length - first) {
                int64_t value = cached(q, v_cache, block_table, row, first + s);
                total += weights[s] * get(v_cache, value * D + d);
            }
            put(out, row * D + d, total);
        }
        free(weights);
    }
    return OPCONFORM_OK;
}

/* `direction` is 1, or -1 to turn back. */
static void turn(const Tensor *x, const Tensor *positions, const Tensor *frequencies,
                 bool interleaved, int direction, Tensor *out) {
    int64_t H = x->shape[1], L = x->shape[2], D = x->shape[3];
    EACH(row, x->shape[0] * H * L)
        EACH(f, D / 2) {
            int64_t position = get_index(positions, row / L / H * L + row % L);
            int64_t a = row * D + (interleaved ? 2 * f : f), b = a + (interleaved ? 1 : D / 2);
            double angle = direction * position * get(frequencies, f);
            put(out, a, get(x, a) * cos(angle) - get(x, b) * sin(angle));
            put(out, b, get(x, a) * sin(angle) + get(x, b) * cos(angle));
        }
}

int opconform_rope(const Tensor *x, const Tensor *positions, const Tensor *frequencies,
                   bool interleaved, Tensor *out, OpconformCall *call) {
    turn(x, positions, frequencies, interleaved, 1, out);
    return OPCONFORM_OK;
}

int opconform_rope_grad(const Tensor *x, const Tensor *positions, const Tensor *frequencies,
                        bool interleaved, const Tensor *out, const Tensor *out_grad, Tensor *x_grad,
                        OpconformCall *call) {
    turn(out_grad, positions, frequencies, interleaved, -1, x_grad);
    return OPCONFORM_OK;
}
