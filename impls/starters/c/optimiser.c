/* Optimisers, which write over their arguments. */

int opconform_adamw(Tensor *param, const Tensor *grad, Tensor *exp_avg, Tensor *exp_avg_sq,
                    double lr, int64_t step, double beta1, double beta2, double eps,
                    double weight_decay, OpconformCall *call) {
    EACH(i, count(param)) {
        double mean = beta1 * get(exp_avg, i) + (1 - beta1) * get(grad, i);
        double square = beta2 * get(exp_avg_sq, i) + (1 - beta2) * get(grad, i) * get(grad, i);
        double spread = sqrt(square / (1 - pow(beta2, (double)step))) + eps;
        double change = lr * mean / (1 - pow(beta1, (double)step)) / spread;
        put(param, i, get(param, i) * (1 - lr * weight_decay) - change);
        put(exp_avg, i, mean);
        put(exp_avg_sq, i, square);
    }
    return OPCONFORM_OK;
}
