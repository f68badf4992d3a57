// For the wheel: the one function that GCC 12's headers call and that the
// libstdc++ of its oldest systems lacks.
#include <new>

namespace std {
void __throw_bad_array_new_length() { throw bad_array_new_length(); }
}  // namespace std
