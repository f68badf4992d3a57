// The parts of a date, as tf_onehot/_table/calendar.py finds them.
#ifndef TF_ONEHOT_CC_TABLE_CALENDAR_H_
#define TF_ONEHOT_CC_TABLE_CALENDAR_H_

#include <cstdint>

namespace tf_onehot::cpu {

// The key of a missing number or date.
constexpr int64_t kMissingKey = INT64_MIN;

// `part` is from 1 to 5: the year, month, day, weekday or hour. A date outside
// the years 1 to 9999 gives -1.
inline int64_t DatePart(int64_t seconds, int64_t part) {
  constexpr int64_t kDay = 86'400, kDaysBefore1970 = 719'468;
  if (seconds == kMissingKey) return kMissingKey;
  if (seconds < -62'135'596'800 || seconds > 253'402'300'799) return -1;
  // From 1 March of the year 0, a Wednesday, so that a leap day ends its year.
  const uint64_t elapsed = seconds + kDaysBefore1970 * kDay;
  const uint32_t days = elapsed / kDay, quarters = 4 * days + 3;
  if (part == 5) return elapsed % kDay / 3600;
  if (part == 4) return (days + 2) % 7;
  const uint32_t in_century = quarters % 146'097 / 4 * 4 + 3;
  const uint32_t day_of_year = in_century % 1461 / 4;
  const uint32_t months = (5 * day_of_year + 2) / 153;
  if (part == 3) return day_of_year - (153 * months + 2) / 5 + 1;
  if (part == 2) return (months + 2) % 12 + 1;
  return quarters / 146'097 * 100 + in_century / 1461 + months / 10;
}

}  // namespace tf_onehot::cpu

#endif  // TF_ONEHOT_CC_TABLE_CALENDAR_H_
