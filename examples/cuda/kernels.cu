// rms_norm in CUDA, with one warp for each row.

#include <cuda_runtime.h>

#include "opconform.h"

OPCONFORM_LIBRARY("float32");
OPCONFORM_DECLARE(DEVICE, "cuda");
OPCONFORM_DECLARE(LAYOUTS, "contiguous");
OPCONFORM_DECLARE(VALIDATES, False);
OPCONFORM_DECLARE(rms_norm_grad, None);

constexpr int kWarp = 32;
constexpr int64_t kMostBlocks = 1 << 16;

__global__ void normalise_rows(const float *x, const float *weight, float *out, int64_t rows,
                               int64_t width, float eps) {
    for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
        const float *values = x + row * width;
        float squares = 0;
        for (int64_t i = threadIdx.x; i < width; i += warpSize) squares += values[i] * values[i];
        for (int apart = warpSize / 2; apart > 0; apart /= 2)
            squares += __shfl_xor_sync(0xffffffff, squares, apart);
        float scale = 1 / sqrtf(squares / width + eps);
        for (int64_t i = threadIdx.x; i < width; i += warpSize)
            out[row * width + i] = values[i] * scale * weight[i];
    }
}

int opconform_rms_norm(const OpconformTensor *x, const OpconformTensor *weight, double eps,
                       OpconformTensor *out, OpconformCall *call) {
    int64_t rows = 1, width = x->shape[x->ndim - 1];
    for (int axis = 0; axis < x->ndim - 1; axis++) rows *= x->shape[axis];
    if (rows == 0 || width == 0) return OPCONFORM_OK;

    cudaError_t status = cudaSetDevice(x->device.device_id);
    if (status == cudaSuccess) {
        unsigned blocks = rows < kMostBlocks ? rows : kMostBlocks;
        normalise_rows<<<blocks, kWarp, 0, (cudaStream_t)call->stream>>>(
            (const float *)x->data, (const float *)weight->data, (float *)out->data, rows, width,
            (float)eps);
        status = cudaGetLastError();
    }
    if (status != cudaSuccess)
        return OPCONFORM_ERROR(call, OPCONFORM_FAILED, "%s", cudaGetErrorString(status));
    return OPCONFORM_OK;
}
