/* Reading and adding at positions that another tensor gives. */

int opconform_embedding(const Tensor *weight, const Tensor *indices, const int64_t *padding_idx,
                        Tensor *out, OpconformCall *call) {
    int64_t D = weight->shape[1];
    EACH(i, count(out)) put(out, i, get(weight, get_index(indices, i / D) * D + i % D));
    return OPCONFORM_OK;
}

int opconform_embedding_grad(const Tensor *weight, const Tensor *indices,
                             const int64_t *padding_idx, const Tensor *out, const Tensor *out_grad,
                             Tensor *weight_grad, OpconformCall *call) {
    int64_t D = weight->shape[1];
    double *sums = zeros(count(weight));
    EACH(i, count(out)) {
        int64_t row = get_index(indices, i / D);
        if (!padding_idx || row != *padding_idx) sums[row * D + i % D] += get(out_grad, i);
    }
    store(weight_grad, sums);
    return OPCONFORM_OK;
}

/* The element of x that the i-th element of index points to. */
static int64_t indexed(const Tensor *x, const Tensor *index, int64_t axis, int64_t i) {
    int64_t N = x->shape[1], J = index->shape[1];
    return axis % 2 ? i / J * N + get_index(index, i) : get_index(index, i) * N + i % J;
}

int opconform_gather(const Tensor *x, const Tensor *index, int64_t axis, Tensor *out,
                     OpconformCall *call) {
    EACH(i, count(index)) put(out, i, get(x, indexed(x, index, axis, i)));
    return OPCONFORM_OK;
}

int opconform_gather_grad(const Tensor *x, const Tensor *index, int64_t axis, const Tensor *out,
                          const Tensor *out_grad, Tensor *x_grad, OpconformCall *call) {
    double *sums = zeros(count(x));
    EACH(i, count(index)) sums[indexed(x, index, axis, i)] += get(out_grad, i);
    store(x_grad, sums);
    return OPCONFORM_OK;
}

int opconform_scatter_add(const Tensor *x, const Tensor *index, const Tensor *source, int64_t axis,
                          Tensor *out, OpconformCall *call) {
    double *sums = zeros(count(x));
    EACH(i, count(x)) sums[i] = get(x, i);
    EACH(i, count(index)) sums[indexed(x, index, axis, i)] += get(source, i);
    store(out, sums);
    return OPCONFORM_OK;
}

int opconform_scatter_add_grad(const Tensor *x, const Tensor *index, const Tensor *source,
                               int64_t axis, const Tensor *out, const Tensor *out_grad,
                               Tensor *x_grad, Tensor *source_grad, OpconformCall *call) {
    EACH(i, count(x)) put(x_grad, i, get(out_grad, i));
    EACH(i, count(index)) put(source_grad, i, get(out_grad, indexed(x, index, axis, i)));
    return OPCONFORM_OK;
}
