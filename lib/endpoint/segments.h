// The pieces of a program's memory that make up one message. None needs a key.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "lib/base/bytes.h"

namespace spraynic::endpoint {

// Every range given to it lies within size().
class Segments {
 public:
  static constexpr size_t kMost = 4;

  Segments() = default;
  Segments(const void* start, size_t size) { Add(start, size); }

  // At most kMost times.
  void Add(const void* start, size_t size) {
    pieces_[count_++] = {static_cast<uint8_t*>(const_cast<void*>(start)), size};
    size_ += size;
  }

  size_t size() const { return size_; }
  size_t count() const { return count_; }
  uint8_t* start() const { return pieces_[0].data(); }

  // Null unless the range, which is not empty, is in one piece.
  uint8_t* Find(size_t offset, size_t size) const {
    const std::span<uint8_t> rest = RestOfPiece(offset);
    return size <= rest.size() ? rest.data() : nullptr;
  }

  void Gather(size_t offset, std::span<uint8_t> to) const {
    ForEachPart(offset, to.size(), [&](std::span<uint8_t> part, size_t done) {
      std::memcpy(&to[done], part.data(), part.size());
    });
  }
  void Scatter(size_t offset, Bytes from) const {
    ForEachPart(offset, from.size(), [&](std::span<uint8_t> part, size_t done) {
      std::memcpy(part.data(), &from[done], part.size());
    });
  }

 private:
  std::span<uint8_t> RestOfPiece(size_t offset) const {
    const std::span<uint8_t>* piece = pieces_.data();
    for (; offset >= piece->size(); ++piece) offset -= piece->size();
    return piece->subspan(offset);
  }

  template <typename Visit>
  void ForEachPart(size_t offset, size_t size, Visit visit) const {
    for (size_t done = 0; done < size;) {
      const std::span<uint8_t> rest = RestOfPiece(offset + done);
      const size_t length = std::min(rest.size(), size - done);
      visit(rest.first(length), done);
      done += length;
    }
  }

  std::array<std::span<uint8_t>, kMost> pieces_;
  size_t size_ = 0;
  size_t count_ = 0;
};

}  // namespace spraynic::endpoint
