// Trains on Fashion-MNIST, data-parallel, on CPUs or GPUs. `./dev demo` runs it:
//
//   shardfeed launch --ranks 4 -- train_fashion --checkpoint fashion.ckpt
#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <random>

#include "checkpoint.h"
#include "engine.h"

namespace fashion {
namespace {

struct Flags {
  std::string train = "fashion";
  std::string test = "fashion-test";
  std::string device = "cpu";
  std::string checkpoint;
  int64_t epochs = 3;
  int64_t global_batch = 240;
  int64_t log_every = 50;
};

class Trainer {
 public:
  Trainer(const Flags& flags, Engine& engine) : flags_(flags), engine_(engine), group_(engine.group()) {
    if (flags.global_batch % group_.world_size() != 0) {
      throw std::runtime_error("the ranks can't share --global-batch evenly; give a multiple of their number");
    }
    const size_t batch = batch_size();
    net_.weights = engine.Allocate(size_t{2} * kWeights);
    net_.velocities = net_.weights + kWeights;
    net_.gradients = engine.Allocate(kWeights);
    for (float** each : {&net_.inputs, &net_.inputs_across}) *each = engine.Allocate(batch * kPixels);
    for (float** each : {&net_.hidden, &net_.hidden_errors}) *each = engine.Allocate(batch * kHidden);
    net_.output_errors = engine.Allocate(batch * kClasses);
    net_.scores = engine.Allocate(batch * 2);
    net_.totals = engine.Allocate(2);
  }

  void Train() {
    Checkpoint position = Begin();
    const int64_t samples = CountImages(flags_.train);
    const int64_t all = flags_.epochs * samples;
    if (position.samples_seen >= all) return;
    shardfeed::StreamOptions options = StreamOf(flags_.train);
    options.epochs = flags_.epochs - position.samples_seen / samples;
    if (!position.state.empty()) options.resume = position.state;
    engine_.Open(Value(client_.Open(options)));
    while (const std::optional<shardfeed::Batch> batch = Forward()) {
      engine_.Run(Stage::kHiddenErrors, net_);
      engine_.Run(Stage::kGradients, net_);
      // An epoch's last step may be short.
      const int64_t in_step = std::min(flags_.global_batch, samples - position.samples_seen % samples);
      const std::array<shardfeed::Array, 2> sums = {{{net_.gradients, kWeights}, {net_.totals, 2}}};
      Check(group_.AllReduceAndRescale(sums, static_cast<double>(in_step)));
      net_.learning_rate = 0.05F * static_cast<float>(all - position.samples_seen) / static_cast<float>(all);
      engine_.Run(Stage::kUpdate, net_);
      position.samples_seen += in_step;
      position.state = batch->state;
      const bool is_due = (batch->step + 1) % flags_.log_every == 0 || batch->step + 1 == batch->steps_in_epoch;
      if (is_due && group_.is_master()) LogAndSave(*batch, position);
    }
  }

  // Each image counts once, however many ranks there are.
  void Evaluate() {
    const int64_t samples = CountImages(flags_.test);
    engine_.Open(Value(client_.Open(StreamOf(flags_.test))));
    std::array<float, 2> sums{};
    while (Forward()) {
      const std::array<float, 2> totals = Totals();
      sums = {sums[0] + totals[0], sums[1] + totals[1]};
    }
    engine_.Write(sums, net_.totals);
    Check(group_.AllReduce({net_.totals, 2}));
    const auto [loss, right] = Totals();
    if (!group_.is_master()) return;
    const auto count = static_cast<float>(samples);
    std::printf("test accuracy %.2f%% (%.0f of %.0f images), loss %.4f\n", 100 * right / count, right, count,
                loss / count);
  }

 private:
  uint64_t batch_size() const { return flags_.global_batch / group_.world_size(); }

  shardfeed::StreamOptions StreamOf(const std::string& dataset) const {
    return {
        .dataset = dataset, .view = {.fields = {"image", "label"}}, .job = "train_fashion", .batch_size = batch_size()};
  }

  int64_t CountImages(const std::string& dataset) const {
    const shardfeed::Schema schema = Value(client_.Describe(dataset, StreamOf(dataset).view));
    if (schema.fields[0].shape != std::vector<std::optional<uint64_t>>{28, 28} || !schema.fields[1].shape.empty()) {
      throw std::runtime_error("dataset '" + dataset +
                               "' is not of 28 x 28 images with a label each; serve Fashion-MNIST");
    }
    return static_cast<int64_t>(schema.samples);
  }

  // Only rank 0 needs to see the checkpoint's folder.
  Checkpoint Begin() {
    Checkpoint start;
    if (group_.is_master()) {
      std::mt19937 random(1);
      start.numbers.resize(size_t{2} * kWeights);
      for (int i = 0; i < kWeights; ++i) {
        start.numbers[i] = (static_cast<float>(random() % 2001) - 1000) / (i < kOutputWeights ? 28'000.0F : 8'000.0F);
      }
      start = Load(flags_.checkpoint).value_or(start);
      engine_.Write(start.numbers, net_.weights);
      if (!start.state.empty()) std::printf("resuming after %s samples\n", std::to_string(start.samples_seen).c_str());
    }
    Check(group_.Broadcast({net_.weights, size_t{2} * kWeights}));
    const std::string position = Value(
        group_.AllGatherBytes(group_.is_master() ? std::to_string(start.samples_seen) + " " + start.state : ""))[0];
    start.samples_seen = std::stoll(position);
    start.state = position.substr(position.find(' ') + 1);
    return start;
  }

  std::optional<shardfeed::Batch> Forward() {
    std::optional<shardfeed::Batch> batch = engine_.Next(net_);
    if (!batch) return batch;
    net_.samples = static_cast<int>(batch->valid);
    for (const Stage stage : {Stage::kInputs, Stage::kHiddenLayer, Stage::kOutputs, Stage::kTotals}) {
      engine_.Run(stage, net_);
    }
    return batch;
  }

  std::array<float, 2> Totals() {
    std::array<float, 2> totals{};
    engine_.Read(net_.totals, totals);
    return totals;
  }

  void LogAndSave(const shardfeed::Batch& batch, Checkpoint& position) {
    if (!flags_.checkpoint.empty()) {
      engine_.Read(net_.weights, position.numbers);
      Save(position, flags_.checkpoint);
    }
    std::printf("epoch %d step %d/%d loss %.6f\n", static_cast<int>(batch.epoch), static_cast<int>(batch.step + 1),
                static_cast<int>(batch.steps_in_epoch), Totals()[0]);
    std::fflush(stdout);
  }

  const Flags& flags_;
  Engine& engine_;
  shardfeed::Group& group_;
  const shardfeed::Client client_ = Value(shardfeed::Client::Create());
  Network net_{};
};

std::unique_ptr<Engine> MakeEngine(const std::string& device) {
  const shardfeed::GroupOptions options{.job = "train_fashion"};
  if (device == "cpu") return MakeCpuEngine(options);
#ifdef FASHION_HAS_CUDA
  return MakeGpuEngine(options);
#else
  throw std::runtime_error(
      "this program was built without CUDA; use --device cpu, or build it where the toolkit and NCCL are");
#endif
}

int Main(int argc, char** argv) {
  Flags flags;
  CLI::App app("Trains a small network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--train", flags.train, "The dataset to train on");
  app.add_option("--test", flags.test, "The dataset to test on");
  app.add_option("--device", flags.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--checkpoint", flags.checkpoint, "A file to save to, and to go on from if it is there");
  app.add_option("--epochs", flags.epochs)->check(CLI::Range(1, 1000));
  app.add_option("--global-batch", flags.global_batch, "Samples in a step, over all ranks")
      ->check(CLI::Range(1, 60'000));
  app.add_option("--log-every", flags.log_every, "Steps between two lines, and checkpoints")
      ->check(CLI::Range(1, 60'000));
  CLI11_PARSE(app, argc, argv);

  const std::unique_ptr<Engine> engine = MakeEngine(flags.device);
  try {
    Trainer trainer(flags, *engine);
    trainer.Train();
    trainer.Evaluate();
  } catch (const std::exception& error) {
    // This tells the other ranks. If one of them failed first, that is the error to report.
    Check(engine->group().Fail(error.what()));
  }
  return 0;
}

}  // namespace
}  // namespace fashion

int main(int argc, char** argv) {
  try {
    return fashion::Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "train_fashion: %s\n", error.what());
    return 1;
  }
}
