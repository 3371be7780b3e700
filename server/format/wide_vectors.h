#ifndef SHARDFEED_SERVER_FORMAT_WIDE_VECTORS_H_
#define SHARDFEED_SERVER_FORMAT_WIDE_VECTORS_H_

namespace shardfeed::server {

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2"), gnu::flatten]] auto WithAvx2(Loop loop) {
  return loop();
}
#endif

// Runs a loop as compiled for AVX2 if this processor has it. Not target_clones, whose resolvers run before the
// sanitizers are ready.
template <typename Loop>
auto WithWideVectors(Loop loop) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return WithAvx2(loop);
#endif
  return loop();
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_WIDE_VECTORS_H_
