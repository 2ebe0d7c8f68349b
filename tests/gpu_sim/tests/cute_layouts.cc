/* Prints CuTe's layouts of the instructions that the rig simulates. A line has the instruction, the
 * operand, the count of a lane's values, and then each lane's elements. */
#include <cstdio>

#include <cute/layout.hpp>

#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

namespace {

/* A copy's layout counts bits, so there an element is a `unit` of 16. */
template <typename Layout> void show(const char *instruction, const char *operand, int unit = 1) {
    const int values = cute::size<1>(Layout{}) / unit;
    std::printf("%s %s %d", instruction, operand, values);
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < values; i++) std::printf(" %d", Layout{}(lane, i * unit) / unit);
    std::printf("\n");
}

template <typename Operation> void show_mma(const char *name) {
    using traits = cute::MMA_Traits<Operation>;
    show<typename traits::ALayout>(name, "A");
    show<typename traits::BLayout>(name, "B");
    show<typename traits::CLayout>(name, "C");
}

template <typename Operation> void show_copy(const char *name) {
    using traits = cute::Copy_Traits<Operation>;
    show<typename traits::SrcLayout>(name, "source", 16);
    show<typename traits::DstLayout>(name, "target", 16);
}

} // namespace

int main() {
    show_mma<cute::SM75_16x8x8_F32F16F16F32_TN>("half_16x8x8");
    show_mma<cute::SM80_16x8x16_F32F16F16F32_TN>("half_16x8x16");
    show_mma<cute::SM75_8x8x16_S32S8S8S32_TN>("int8_8x8x16");
    show_mma<cute::SM80_16x8x32_S32S8S8S32_TN>("int8_16x8x32");
    show_copy<cute::SM75_U32x4_LDSM_N>("ldmatrix");
    show_copy<cute::SM75_U16x8_LDSM_T>("ldmatrix_transposed");
}
