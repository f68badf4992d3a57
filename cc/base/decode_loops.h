// The loop of decode.h, for each_target.h. The compiler vectorises it.

__attribute__((flatten)) void ToClasses(const Ids& ids, int64_t first,
                                        int count, uint32_t* classes) {
  const int32_t ignored = ids.ignored;
  WithIds(ids, [=](const auto* data) {
    for (int i = 0; i < count; ++i) {
      classes[i] = ToClass(data[first + i], ignored);
    }
  });
}
