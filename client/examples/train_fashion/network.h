// A network with one hidden layer, written as stages whose elements can be computed in any order, on a CPU or a GPU.
#ifndef SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_NETWORK_H_
#define SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_NETWORK_H_

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define FASHION_ANYWHERE __host__ __device__
#else
#define FASHION_ANYWHERE
#endif

namespace fashion {

constexpr int kPixels = 28 * 28;
constexpr int kHidden = 64;
constexpr int kClasses = 10;

// Where each part lies among the weights, and likewise among their gradients and velocities.
constexpr int kHiddenBiases = kHidden * kPixels;
constexpr int kOutputWeights = kHiddenBiases + kHidden;
constexpr int kOutputBiases = kOutputWeights + kClasses * kHidden;
constexpr int kWeights = kOutputBiases + kClasses;

// The pointers are to the engine's memory.
struct Network {
  float* weights;
  float* velocities;
  float* gradients;
  float* inputs;         // By sample, then pixel.
  float* inputs_across;  // By pixel, then sample.
  float* hidden;         // By sample.
  float* hidden_errors;  // By unit.
  float* output_errors;  // By sample.
  float* scores;         // Each sample's loss, and 1 if it was right.
  float* totals;         // Their sums.

  const uint8_t* images;
  const uint8_t* labels;
  int samples;  // The valid ones, so that fillers count for nothing.
  float learning_rate;
};

enum class Stage : uint8_t { kInputs, kHiddenLayer, kOutputs, kTotals, kHiddenErrors, kGradients, kUpdate };

inline int ElementsOf(Stage stage, const Network& net) {
  if (stage == Stage::kInputs) return net.samples * kPixels;
  if (stage == Stage::kHiddenLayer || stage == Stage::kHiddenErrors) return net.samples * kHidden;
  if (stage == Stage::kOutputs) return net.samples;
  return stage == Stage::kTotals ? 2 : kWeights;
}

FASHION_ANYWHERE inline float Dot(const float* a, const float* b, int count) {
  float sum = 0;
#ifndef __CUDACC__
#pragma omp simd reduction(+ : sum)
#endif
  for (int i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

FASHION_ANYWHERE inline float* Row(float* matrix, int row, int length) {
  return matrix + static_cast<int64_t>(row) * length;
}

// The cross-entropy, and its gradient with respect to the logits.
FASHION_ANYWHERE inline void ComputeOutputs(const Network& net, int sample) {
  float* const errors = Row(net.output_errors, sample, kClasses);
  int best = 0;
  for (int c = 0; c < kClasses; ++c) {
    errors[c] = net.weights[kOutputBiases + c] +
                Dot(Row(net.weights + kOutputWeights, c, kHidden), Row(net.hidden, sample, kHidden), kHidden);
    if (errors[c] > errors[best]) best = c;
  }
  const int label = net.labels[sample] % kClasses;
  const float top = errors[best];
  float sum = 0;
  for (int c = 0; c < kClasses; ++c) sum += expf(errors[c] - top);
  Row(net.scores, sample, 2)[0] = logf(sum) + top - errors[label];
  Row(net.scores, sample, 2)[1] = best == label ? 1 : 0;
  for (int c = 0; c < kClasses; ++c) errors[c] = expf(errors[c] - top) / sum - (c == label ? 1.0F : 0.0F);
}

// Summed over the samples.
FASHION_ANYWHERE inline float Gradient(const Network& net, int i) {
  const int n = net.samples;
  if (i < kHiddenBiases) return Dot(Row(net.hidden_errors, i / kPixels, n), Row(net.inputs_across, i % kPixels, n), n);
  float sum = 0;
  for (int s = 0; s < n; ++s) {
    if (i < kOutputWeights) {
      sum += Row(net.hidden_errors, i - kHiddenBiases, n)[s];
    } else if (i < kOutputBiases) {
      sum += net.output_errors[s * kClasses + (i - kOutputWeights) / kHidden] *
             net.hidden[s * kHidden + (i - kOutputWeights) % kHidden];
    } else {
      sum += net.output_errors[s * kClasses + i - kOutputBiases];
    }
  }
  return sum;
}

FASHION_ANYWHERE inline void Compute(Stage stage, const Network& net, int i) {
  const int sample = i / kHidden;
  const int unit = i % kHidden;
  float sum = 0;
  switch (stage) {
    case Stage::kInputs:
      net.inputs[i] = net.inputs_across[i % kPixels * net.samples + i / kPixels] =
          (static_cast<float>(net.images[i]) - 73) / 90;
      return;
    case Stage::kHiddenLayer:
      net.hidden[i] = tanhf(net.weights[kHiddenBiases + unit] +
                            Dot(Row(net.weights, unit, kPixels), Row(net.inputs, sample, kPixels), kPixels));
      return;
    case Stage::kOutputs:
      return ComputeOutputs(net, i);
    case Stage::kTotals:
      for (int s = 0; s < net.samples; ++s) sum += net.scores[2 * s + i];
      net.totals[i] = sum;
      return;
    case Stage::kHiddenErrors:
      for (int c = 0; c < kClasses; ++c) {
        sum += net.output_errors[sample * kClasses + c] * net.weights[kOutputWeights + c * kHidden + unit];
      }
      net.hidden_errors[unit * net.samples + sample] = sum * (1 - net.hidden[i] * net.hidden[i]);
      return;
    case Stage::kGradients:
      net.gradients[i] = Gradient(net, i);
      return;
    case Stage::kUpdate:
      net.velocities[i] = 0.9F * net.velocities[i] + net.gradients[i];
      net.weights[i] -= net.learning_rate * net.velocities[i];
  }
}

// Queues a stage on the default stream. It is there only in a build with CUDA.
void LaunchStage(Stage stage, const Network& net);

}  // namespace fashion

#endif  // SHARDFEED_CLIENT_EXAMPLES_TRAIN_FASHION_NETWORK_H_
