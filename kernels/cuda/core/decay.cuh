// The exponential that softmax, and logsumexp in f32, take of each value, less the maximum.
#pragma once

namespace gr {

// Returns exp(x) for an x that is not positive, or NaN. A subnormal result may be 0. It is off by
// about 2 + 1.2|x| units in the last place, which the error bounds allow for.
__device__ inline float decay(float x)
{
    constexpr float kLog2E = 1.442695F;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * kLog2E));
    return x;
}

// The library's exp() branches on the range of x, which keeps a thread from overlapping several.
// Here x is n ln 2 + r, and exp(r) is a Taylor polynomial that is good to 2^-52.
__device__ inline double decay(double x)
{
    constexpr double kLog2E = 1.4426950408889634, kLeast = -708.4;
    constexpr double kLn2High = 0.6931471805599453, kLn2Low = 2.3190468138462996e-17;
    constexpr double kRounder = 0x1.8p52; // Adding this leaves the nearest integer in the low word.
    constexpr int kDegree = 12, kBias = 1023, kExponentShift = 20;
    double rounded = fma(x, kLog2E, kRounder);
    double n = rounded - kRounder;
    double r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
    double coefficient = 1 / 479001600.0; // The divisor is the factorial of kDegree.
    double sum = coefficient;
#pragma unroll
    for (int power = kDegree; power > 0; power--)
        sum = fma(sum, r, power <= 2 ? 1 : coefficient *= power);
    auto exponent = unsigned(__double2loint(rounded)) + kBias;
    return x < kLeast ? 0 : sum * __hiloint2double(int(exponent << kExponentShift), 0);
}

} // namespace gr
