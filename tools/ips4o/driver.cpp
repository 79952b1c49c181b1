// Sorts a file of gensort records with IPS4o, as a peer for the comparison in RESULTS.md.
//
//     g++ -std=c++17 -O3 -DNDEBUG -march=native -fopenmp driver.cpp -o ips4o -latomic
//     ips4o records|index INPUT OUTPUT
//
// "records" reads the file and sorts the records in place. "index" maps it, sorts 16-byte entries
// of key and position, and gathers. Both read, sort and write on every core, use huge pages, and
// leave the output unsynced.

#include <endian.h>
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include <ips4o.hpp>

namespace {

constexpr size_t block = 4096;  // records in one read or write

struct Record {
  unsigned char bytes[100];

  uint64_t head() const {
    uint64_t word;
    std::memcpy(&word, bytes, sizeof word);
    return be64toh(word);
  }
  uint64_t tail() const { return bytes[8] << 8 | bytes[9]; }
  bool operator<(const Record& other) const {
    return head() != other.head() ? head() < other.head() : tail() < other.tail();
  }
};

using Entry = unsigned __int128;  // 80 bits of key, then the position
constexpr int positionBits = 48;

template <class T>
T* map(size_t count, int protection, int flags, int file) {
  void* memory = mmap(nullptr, count * sizeof(T), protection, flags, file, 0);
  if (memory == MAP_FAILED) err(1, "mmap");
  return static_cast<T*>(memory);
}

template <class T>
T* allocate(size_t count) {
  T* memory = map<T>(count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  madvise(memory, count * sizeof(T), MADV_HUGEPAGE);  // only a hint
  return memory;
}

// transfer moves records [first, first + count) of a file with pread or pwrite.
template <class Call>
void transfer(Call call, int file, Record* records, size_t first, size_t count) {
  ssize_t bytes = count * sizeof(Record);
  if (call(file, records, bytes, first * sizeof(Record)) != bytes) err(1, "short read or write");
}

void sortRecords(int in, int out, size_t count) {
  Record* records = allocate<Record>(count);
#pragma omp parallel for
  for (size_t i = 0; i < count; i += block) transfer(pread, in, records + i, i, std::min(block, count - i));
  ips4o::parallel::sort(records, records + count);
#pragma omp parallel for
  for (size_t i = 0; i < count; i += block) transfer(pwrite, out, records + i, i, std::min(block, count - i));
}

void sortIndex(int in, int out, size_t count) {
  const Record* records = map<Record>(count, PROT_READ, MAP_SHARED | MAP_POPULATE, in);
  Entry* entries = allocate<Entry>(count);
#pragma omp parallel for
  for (size_t i = 0; i < count; i++)
    entries[i] = Entry{records[i].head()} << 64 | records[i].tail() << positionBits | i;
  ips4o::parallel::sort(entries, entries + count);
#pragma omp parallel
  {
    std::vector<Record> buffer(block);
#pragma omp for
    for (size_t i = 0; i < count; i += block) {
      size_t n = std::min(block, count - i);
      for (size_t j = 0; j < n; j++) buffer[j] = records[entries[i + j] & ((Entry{1} << positionBits) - 1)];
      transfer(pwrite, out, buffer.data(), i, n);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string_view mode = argc == 4 ? argv[1] : "";
  if (mode != "records" && mode != "index") errx(2, "usage: ips4o records|index INPUT OUTPUT");
  struct stat info;
  int in = open(argv[2], O_RDONLY);
  if (in < 0 || fstat(in, &info) != 0) err(1, "%s", argv[2]);
  if (info.st_size % sizeof(Record) != 0) errx(1, "%s is not whole 100-byte records", argv[2]);
  int out = open(argv[3], O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (out < 0) err(1, "%s", argv[3]);
  if (info.st_size > 0) {
    if (fallocate(out, 0, 0, info.st_size) != 0 && errno != EOPNOTSUPP) err(1, "%s", argv[3]);
    (mode == "records" ? sortRecords : sortIndex)(in, out, info.st_size / sizeof(Record));
  }
  if (close(out) != 0) err(1, "%s", argv[3]);
}
