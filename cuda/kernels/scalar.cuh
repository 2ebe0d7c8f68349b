/* Arrays whose type is known only at run time, read and written as double or int64. One kernel then
 * serves every type, for the small tensors of indices, masks and boxes around a network. */
#pragma once

#include "cuda/kernels/walk.cuh"

#include <type_traits>

__device__ inline int64_t tc_truncate(int64_t value) {
    return value;
}

__device__ inline int64_t tc_truncate(double value) {
    if (isnan(value)) return 0;
    return fabs(value) < 0x1p63 ? (int64_t)value : value < 0 ? INT64_MIN : INT64_MAX;
}

struct tc_scalars {
    void *data;
    tercel_type type;

    template <typename T> __device__ T &as(int64_t at) const {
        return static_cast<T *>(data)[at];
    }

    __device__ bool is_real() const {
        return type == TERCEL_FLOAT32 || type == TERCEL_FLOAT16 || type == TERCEL_FLOAT64;
    }

    __device__ int64_t integer(int64_t at) const {
        switch (type) {
        case TERCEL_INT64: return as<int64_t>(at);
        case TERCEL_INT32: return as<int32_t>(at);
        case TERCEL_UINT32: return as<uint32_t>(at);
        case TERCEL_INT16: return as<int16_t>(at);
        case TERCEL_UINT16: return as<uint16_t>(at);
        case TERCEL_INT8: return as<int8_t>(at);
        default: return as<uint8_t>(at);
        }
    }

    template <typename V> __device__ V load(int64_t at) const {
        switch (type) {
        case TERCEL_FLOAT32: return (V)as<float>(at);
        case TERCEL_FLOAT16: return (V)__half2float(as<__half>(at));
        case TERCEL_FLOAT64: return (V)as<double>(at);
        default: return (V)integer(at);
        }
    }

    /* As Cast does: integers truncate and then wrap. */
    template <typename V> __device__ void store(int64_t at, V value) const {
        switch (type) {
        case TERCEL_FLOAT32: as<float>(at) = (float)value; break;
        case TERCEL_FLOAT16: as<__half>(at) = __double2half((double)value); break;
        case TERCEL_FLOAT64: as<double>(at) = (double)value; break;
        case TERCEL_BOOL: as<uint8_t>(at) = value != 0; break;
        case TERCEL_INT64: as<int64_t>(at) = tc_truncate(value); break;
        case TERCEL_INT32:
        case TERCEL_UINT32: as<uint32_t>(at) = (uint32_t)tc_truncate(value); break;
        case TERCEL_INT16:
        case TERCEL_UINT16: as<uint16_t>(at) = (uint16_t)tc_truncate(value); break;
        default: as<uint8_t>(at) = (uint8_t)tc_truncate(value);
        }
    }
};

inline tc_scalars tc_scalars_of(const tc_tensor *tensor) {
    return {tensor->data, tensor->type};
}

template <typename V> __device__ V tc_highest() {
    if constexpr (std::is_same_v<V, double>)
        return HUGE_VAL;
    else
        return INT64_MAX;
}

template <typename V> __device__ V tc_lowest() {
    return -tc_highest<V>() - 1;
}

/* Integers wrap around. */
__device__ inline int64_t tc_plus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

__device__ inline int64_t tc_times(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

__device__ inline double tc_plus(double a, double b) {
    return a + b;
}

__device__ inline double tc_times(double a, double b) {
    return a * b;
}

__device__ inline bool tc_is_nan(int64_t) {
    return false;
}

__device__ inline bool tc_is_nan(double value) {
    return isnan(value);
}

/* NaN if either is. */
template <typename V> __device__ V tc_extreme(bool largest, V a, V b) {
    return tc_is_nan(a) || (largest ? a > b : a < b) ? a : b;
}
