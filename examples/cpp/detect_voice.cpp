// Streams a WAV file through the Silero voice detector, and prints each chunk's time and chance of speech.
//
//   detect_voice silero_vad.jit speech.wav
#include <relight/relight.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <sndfile.hh>

namespace {

// Reads a file a chunk at a time, as an audio driver would hand it over, and mixes its channels.
class Recording {
 public:
  explicit Recording(const std::string& path) : file_(path) {
    if (file_.error()) throw std::runtime_error("cannot read " + path + ": " + file_.strError());
    if (rate() != 8000 && rate() != 16000) {
      throw std::runtime_error("the detector needs 8000 or 16000 Hz, got " + std::to_string(rate()));
    }
    frames_.resize(chunk_size() * file_.channels());
  }

  int rate() const { return file_.samplerate(); }
  // The detector takes 32 ms at a time.
  int64_t chunk_size() const { return rate() * 32 / 1000; }

  // Pads the last chunk with silence, and returns false after it.
  bool read(std::span<float> chunk) {
    std::ranges::fill(frames_, 0.0F);
    if (file_.readf(frames_.data(), chunk_size()) == 0) return false;
    const int channels = file_.channels();
    const float* frame = frames_.data();
    for (float& sample : chunk) {
      sample = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
      frame += channels;
    }
    return true;
  }

 private:
  SndfileHandle file_;
  std::vector<float> frames_;
};

void detect(const relight::Module& detector, Recording& recording) {
  std::vector<float> chunk(recording.chunk_size());
  float chance = 0;
  const relight::Tensor input = relight::Tensor::borrow(chunk.data(), {1, recording.chunk_size()});
  const relight::Tensor output = relight::Tensor::borrow(&chance, {1, 1});

  // The model remembers earlier chunks, and preparing leaves that state as it is.
  const relight::Method forward = detector.get_method("forward");
  forward.prepare({input, recording.rate()});
  for (int64_t start = 0; recording.read(chunk); start += recording.chunk_size()) {
    forward.run_into({input, recording.rate()}, {output});
    std::printf("%.3f %.6f%s\n", static_cast<double>(start) / recording.rate(), chance,
                chance > 0.5F ? " speech" : "");
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: detect_voice MODEL WAV\n", stderr);
    return 2;
  }
  try {
    Recording recording(argv[2]);
    detect(relight::load(argv[1], {.threads = 1}).eval(), recording);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
