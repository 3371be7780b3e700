#include "tests/client/support/daemon.h"

#include <hdf5.h>

#include <fstream>
#include <numeric>

namespace shardfeed {

TestDaemon::TestDaemon() {
  std::vector<int64_t> values(kRows);
  std::iota(values.begin(), values.end(), 0);
  const hsize_t rows = kRows;
  const hid_t file = H5Fcreate(data_.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t space = H5Screate_simple(1, &rows, nullptr);
  const hid_t array = H5Dcreate2(file, "x", H5T_STD_I64BE, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Dwrite(array, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
  for (const hid_t id : {array, space, file}) H5Idec_ref(id);
  Start();
}

TestDaemon::TestDaemon(const std::string& lines) : data_(folder_.path() / "data.jsonl") {
  std::ofstream(data_) << lines;
  Start();
}

void TestDaemon::Grow(const std::string& lines) {
  Kill();
  folder_.Write("added.jsonl", lines);
  data_ = folder_.path() / "*.jsonl";
  Start();
}

void TestDaemon::Start() {
  const char* const other = std::getenv("SERVER_PROGRAM");
  process_.emplace(std::vector<std::string>{other == nullptr ? SHARDFEED_SERVER_PROGRAM : other, data_, "--listen",
                                            address_, "--cache-dir", folder_.path()});
  EXPECT_EQ(process_->ReadLine(), "listening on " + address_);
}

}  // namespace shardfeed
