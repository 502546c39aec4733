// Predicts from records with an ONNX file of skl2onnx_ext. docs/clients.md is the manual.
//
//   const skl2onnx_ext::Predictor predictor("model.onnx");
//   skl2onnx_ext::Record row;
//   row["town"] = "Oslo";
//   row["unit price"] = 9.5;
//   const std::string label = predictor.predict_one(row).at("label");
#ifndef SKL2ONNX_EXT_H_
#define SKL2ONNX_EXT_H_

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <limits>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <regex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

namespace skl2onnx_ext {

// An object with a key for each column, and nullptr for a missing value. If the file has no names, a list of values.
using Record = nlohmann::json;
// A row's results by name, such as "label" and "probabilities". A row without an answer has null for each.
using Result = nlohmann::json;

// The file or the call is at fault.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A row gets no answer.
class RejectedRowError : public InputError {
 public:
  RejectedRowError(size_t position, std::string name, const std::string& cause)
      : InputError(absl::StrCat("Row ", position, ": ", cause)), row(position), column(std::move(name)) {}

  // Counts from 0.
  size_t row;
  // The name, or else the position, of the column at fault. Empty if the row as a whole is.
  std::string column;
};

struct Options {
  // The path of the accelerator library, which runs the files that were exported with trees="accelerated".
  std::filesystem::path accelerator;
  // The number that one call may use. 0 for one on each core.
  int threads = 0;
};

namespace detail {

using Json = nlohmann::json;
using Texts = std::vector<std::string>;
// One value of an input tensor.
using Cell = std::variant<double, int64_t, uint64_t, std::string>;
using Cells = std::vector<Cell>;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// From code that sees one row or one value, and so knows no row number.
struct BadValue : std::runtime_error {
  explicit BadValue(const std::string& cause, std::string name = "")
      : std::runtime_error(cause), column(std::move(name)) {}
  std::string column;
};

// A record lacks a column. That is the caller's mistake, so even a file that skips bad rows does not skip it.
struct AbsentColumn : BadValue {
  using BadValue::BadValue;
};

// Null if it has no such key, or is no object.
inline const Json& member(const Json& object, const std::string& key) {
  static const Json none;
  const auto found = object.find(key);
  return found == object.end() ? none : *found;
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

inline bool is_nan(const Json& value) { return value.is_number_float() && std::isnan(value.get<double>()); }

// A class or a position as the key of an object. The class 1.0 has the key "1", as in the other clients.
inline std::string as_key(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  const std::string text = value.dump();
  return absl::EndsWith(text, ".0") ? text.substr(0, text.size() - 2) : text;
}

inline std::string shown(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  if (value.is_number_float() && !std::isfinite(value.get<double>())) return absl::StrCat(value.get<double>());
  const Json cut = value.is_string() ? Json(value.get_ref<const std::string&>().substr(0, 60)) : value;
  return cut.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Calls `function` with a zero of the C++ type of these elements. Returns false if they have none here, as text has.
template <typename Function>
bool with_number_type(ONNXTensorElementDataType type, Function function) {
  const auto attempt = [&](auto... zeros) {
    return ((Ort::TypeToTensorType<decltype(zeros)>::type == type && (function(zeros), true)) || ...);
  };
  return attempt(float{}, double{}, bool{}, int8_t{}, int16_t{}, int32_t{}, int64_t{}, uint8_t{}, uint16_t{},
                 uint32_t{}, uint64_t{});
}

// ---- The ONNX file

// A protobuf message as a list of fields, so that some can be dropped or added while the rest keep their bytes.
class Message {
 public:
  struct Field {
    uint64_t number;
    std::string_view content;
    // With its tag.
    std::string_view encoded;
  };

  explicit Message(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view start = bytes;
      const uint64_t tag = take_varint(bytes), type = tag & 7;
      const uint64_t varint = type == kVarint || type == kBytes ? take_varint(bytes) : 0;
      const std::array<uint64_t, 6> sizes = {0, 8, varint, kNever, kNever, 4};
      if (type >= sizes.size() || sizes[type] > bytes.size()) throw damaged();
      const std::string_view content = bytes.substr(0, sizes[type]);
      bytes.remove_prefix(content.size());
      fields.push_back({tag >> 3, content, start.substr(0, start.size() - bytes.size())});
    }
  }

  [[nodiscard]] std::vector<std::string_view> all(uint64_t number) const {
    std::vector<std::string_view> contents;
    for (const Field& field : fields)
      if (field.number == number) contents.push_back(field.content);
    return contents;
  }

  [[nodiscard]] std::string_view first(uint64_t number) const {
    for (const Field& field : fields)
      if (field.number == number) return field.content;
    return {};
  }

  static std::string encode(uint64_t number, std::string_view content) {
    std::string bytes;
    for (uint64_t varint : {number << 3 | kBytes, uint64_t{content.size()}}) {
      for (; varint >= 0x80; varint >>= 7) bytes += static_cast<char>(varint | 0x80);
      bytes += static_cast<char>(varint);
    }
    return bytes.append(content);
  }

  static InputError damaged() { return InputError{"The file is no ONNX model, or is cut short."}; }

  std::vector<Field> fields;

 private:
  static constexpr uint64_t kVarint = 0, kBytes = 2, kNever = std::numeric_limits<uint64_t>::max();

  static uint64_t take_varint(std::string_view& bytes) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw damaged();
  }
};

// A view of a file's bytes.
class OnnxFile {
 public:
  explicit OnnxFile(std::string_view bytes) : model_(bytes), graph_(model_.first(kModelGraph)) {
    if (outputs().empty()) throw Message::damaged();
  }

  [[nodiscard]] Texts outputs() const {
    Texts names;
    for (const auto output : graph_.all(kGraphOutput)) names.emplace_back(Message(output).first(kName));
    return names;
  }

  // docs/inputs.md lists the fields.
  [[nodiscard]] Json metadata() const {
    for (const auto entry : model_.all(kModelMetadata)) {
      if (Message(entry).first(kName) != "skl2onnx_ext") continue;
      Json fields = Json::parse(Message(entry).first(kEntryValue));
      if (fields.at("format") == 1) return fields;
      throw InputError("The file's metadata has format " + shown(fields["format"]) + ", not 1. Upgrade this header.");
    }
    throw InputError("The file does not say what its inputs take. Export the model with skl2onnx_ext imported.");
  }

  // The names of the tensors that an output consists of. A ZipMap or a sequence only packs them.
  [[nodiscard]] Texts tensors_of(const std::string& output) const {
    for (const auto bytes : graph_.all(kGraphNode)) {
      const Message node(bytes);
      const auto kind = node.first(kNodeOperator);
      if (node.first(kNodeOutput) != output || (kind != "ZipMap" && kind != "SequenceConstruct")) continue;
      const auto inputs = node.all(kNodeInput);
      return {inputs.begin(), inputs.end()};
    }
    return {output};
  }

  // The file without all that these outputs do not need, because onnxruntime runs every node whatever is fetched.
  [[nodiscard]] std::string pruned(const Texts& tensors) const {
    Names needed(tensors.begin(), tensors.end());
    for (const auto function : model_.all(kModelFunction))
      for (const auto node : Message(function).all(kFunctionNode)) needed.insert(Message(node).first(kNodeOperator));
    const auto is_needed = [&](std::string_view name) { return !name.empty() && needed.count(name) > 0; };
    std::unordered_set<const char*> live;
    const auto nodes = graph_.all(kGraphNode);
    for (auto bytes = nodes.rbegin(); bytes != nodes.rend(); ++bytes) {
      const auto made = Message(*bytes).all(kNodeOutput);
      if (std::none_of(made.begin(), made.end(), is_needed)) continue;
      live.insert(bytes->data());
      add_names_used_by(*bytes, needed);
    }
    const auto is_kept = [&](const Message::Field& field) {
      switch (field.number) {
        case kGraphNode: return live.count(field.content.data()) > 0;
        case kGraphInitializer: return is_needed(Message(field.content).first(kTensorName));
        case kGraphValueInfo: return is_needed(Message(field.content).first(kName));
        default: return field.number != kGraphOutput;
      }
    };
    std::string graph, model;
    for (const auto& field : graph_.fields)
      if (is_kept(field)) graph += field.encoded;
    // onnxruntime infers the type of an output that declares none.
    for (const auto name : Names(tensors.begin(), tensors.end()))
      graph += Message::encode(kGraphOutput, Message::encode(kName, name));
    for (const auto& field : model_.fields)
      if (field.number == kModelFunction ? is_needed(Message(field.content).first(kName)) : field.number != kModelGraph)
        model += field.encoded;
    return model + Message::encode(kModelGraph, graph);
  }

 private:
  using Names = std::unordered_set<std::string_view>;

  // The numbers of the fields in onnx.proto. kName is that of a value, a function and an entry of the metadata.
  static constexpr uint64_t kModelGraph = 7, kModelMetadata = 14, kModelFunction = 25;
  static constexpr uint64_t kGraphNode = 1, kGraphInitializer = 5, kGraphOutput = 12, kGraphValueInfo = 13;
  static constexpr uint64_t kNodeInput = 1, kNodeOutput = 2, kNodeOperator = 4, kNodeAttribute = 5;
  static constexpr uint64_t kName = 1, kEntryValue = 2, kAttributeGraph = 6, kFunctionNode = 7, kTensorName = 8;

  // The values that it and its subgraphs read, and their operators, which may be functions of the file.
  static void add_names_used_by(std::string_view outermost, Names& names) {
    for (std::vector<std::string_view> waiting = {outermost}; !waiting.empty();) {
      const Message node(waiting.back());
      waiting.pop_back();
      names.insert(node.first(kNodeOperator));
      for (const auto input : node.all(kNodeInput)) names.insert(input);
      for (const auto attribute : node.all(kNodeAttribute)) {
        const Message graph(Message(attribute).first(kAttributeGraph));
        for (const auto output : graph.all(kGraphOutput)) names.insert(Message(output).first(kName));
        for (const auto inner : graph.all(kGraphNode)) waiting.push_back(inner);
      }
    }
  }

  Message model_, graph_;
};

// The options of all steps merged.
inline Json options_in(const Json& metadata) {
  Json merged = Json::object();
  for (const Json& options : metadata.at("options")) merged.update(options);
  return merged;
}

// ---- Values. One is passed on only if Python would read it as the same value.
// A converter throws a BadValue whose message goes on from "Column 'x' holds 1, ".

using Converter = std::function<Cell(const Json&)>;

inline double to_number(const Json& value) {
  if (value.is_null()) return kNaN;
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_number()) throw BadValue("but takes numbers.");
  return value.get<double>();
}

template <typename Integer>
Cell to_integer(const Json& value) {
  using Limits = std::numeric_limits<Integer>;
  const double number = to_number(value);
  if (value.is_number_unsigned()) {
    if (value.get<uint64_t>() <= static_cast<uint64_t>(Limits::max())) return value.get<uint64_t>();
  } else if (number == std::floor(number) && number >= static_cast<double>(Limits::min()) &&
             number <= static_cast<double>(Limits::max())) {
    if (value.is_number_integer()) return value.get<int64_t>();
    if (std::abs(number) < 0x1p53) return static_cast<int64_t>(number);
    throw BadValue("which a double may have rounded. Give an integer.");
  }
  throw BadValue(absl::StrCat("but takes integers from ", +Limits::min(), " to ", +Limits::max(),
                              ". Export from a sample in which that column is float, or has a nullable dtype."));
}

inline std::string as_python_float(double value) {
  const bool is_fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  std::array<char, 32> buffer{};
  const auto format = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string text(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format).ptr);
  return is_fixed && value == std::floor(value) ? text + ".0" : text;
}

class TextConverter {
 public:
  // A function, and a model of an array, can tell None from NaN. Otherwise a record has one missing value, as JSON has.
  TextConverter(const Json& contract, bool has_one_missing_value)
      : takes_any_(contract.at("kind") == "any"),
        missing_(contract.value("missing",
                                Json{{"nan", ""}, {"none", ""}, {"empty", ""}, {"nan_text", "nan"}, {"null", ""}})),
        form_(contract.contains("date_format") ? "in the format " + as_key(contract["date_format"])
                                               : "spelled as in training") {
    if (has_one_missing_value) missing_["nan"] = missing_["none"] = missing_.at("null");
  }

  Cell operator()(const Json& value) const {
    if (value.is_null() || is_nan(value)) return missing(value.is_null() ? "none" : "nan");
    if (takes_any_ && value.is_boolean()) return std::string(value.get<bool>() ? "True" : "False");
    if (takes_any_ && value.is_number()) return value.is_number_float() ? as_python_float(value) : value.dump();
    if (!value.is_string()) throw BadValue("but takes text. Give a string, " + form_ + ".");
    const auto& text = value.get_ref<const std::string&>();
    if (text.empty() || text == "nan") return missing(text.empty() ? "empty" : "nan_text");
    if (std::all_of(text.begin(), text.end(), absl::ascii_isascii)) return text;
    try {
      static_cast<void>(value.dump());
    } catch (const Json::type_error&) {
      throw BadValue("which is no valid UTF-8. Convert the data from its own encoding.");
    }
    const bool is_reserved = text.size() == 3 && text >= "\xef\xb7\x90" && text <= "\xef\xb7\xaf";  // U+FDD0 to U+FDEF
    if (is_reserved && (!takes_any_ || contains(missing_, value)))
      throw BadValue("which the file reserves for missing or empty text. Remove it from the data.");
    return text;
  }

 private:
  [[nodiscard]] std::string missing(const std::string& kind) const {
    if (const Json& text = missing_.at(kind); text.is_string()) return text.get<std::string>();
    throw BadValue("which the file cannot tell from the missing values of training. Spell it as those were.");
  }

  bool takes_any_;
  Json missing_;
  std::string form_;
};

// To milliseconds, since 1970 on the clock of the column's zone.
class TimeConverter {
 public:
  explicit TimeConverter(const Json& contract)
      : is_duration_(contract.at("kind") == "duration"),
        reads_clock_(contract.value("reads_clock", false)),
        needs_zone_as_in_training_(contract.value("reads_instant", false) && !contract.value("assumes_utc", false)),
        zone_name_(contract.value("zone", "")) {
    if (const auto offset = parse_offset(zone_name_))
      zone_ = absl::FixedTimeZone(*offset);
    else if (!zone_name_.empty() && !absl::LoadTimeZone(zone_name_, &zone_))
      throw InputError("This machine does not know the file's time zone '" + zone_name_ + "'. Install tzdata.");
  }

  double operator()(const Json& value) const {
    if (value.is_null() || value == Json("") || value == "NaT") return kNaN;
    if (value.is_number()) return value.get<double>();
    if (is_duration_) throw BadValue("but takes durations. Give them in milliseconds.");
    const auto date = value.is_string() ? parse_date(value.get_ref<const std::string&>()) : std::nullopt;
    if (!date) throw BadValue("but takes dates. Write them as 2024-12-31T23:59:00.");
    if (needs_zone_as_in_training_ && date->offset.has_value() == zone_name_.empty()) {
      throw BadValue(date->offset ? "with a time zone, but the model converts, subtracts or compares dates that have "
                                    "none. Remove the zone."
                                  : "without a time zone, but the model takes instants, as it did in " + zone_name_ +
                                        ". Add the offset.");
    }
    int shift = 0;
    if (date->offset && !zone_name_.empty())
      shift = zone_.At(absl::FromUnixSeconds(date->seconds - *date->offset)).offset - *date->offset;
    if (shift != 0 && reads_clock_)
      throw BadValue("in another time zone than " + zone_name_ + ", whose local times the model reads. Convert it.");
    const auto whole = static_cast<double>((date->seconds + shift) * 1000);
    const double fraction = date->microseconds / 1000.0;
    // Rounding must not carry the last microsecond of the year 9999 into the next.
    return std::min(whole + fraction, std::nextafter(whole + std::floor(fraction) + 1, whole));
  }

 private:
  struct Date {
    // Since 1970 on its own clock.
    int64_t seconds;
    int microseconds;
    std::optional<int> offset;
  };

  static int integer(const std::ssub_match& digits) { return digits.matched ? std::stoi(digits) : 0; }

  // In seconds.
  static std::optional<int> parse_offset(const std::string& text) {
    static const std::regex pattern(R"(Z|([+-])([01]\d|2[0-3])(?::?([0-5]\d)(?::([0-5]\d))?)?)");
    std::smatch parts;
    if (!std::regex_match(text, parts, pattern)) return std::nullopt;
    return (parts[1] == "-" ? -1 : 1) * (integer(parts[2]) * 3600 + integer(parts[3]) * 60 + integer(parts[4]));
  }

  static std::optional<Date> parse_date(const std::string& text) {
    static const std::regex pattern(R"((\d{4})-(\d\d)-(\d\d)(?:[T ]([01]\d|2[0-3]))"
                                    R"((?::([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,30}))?)?)?(Z|[+-][\d:]{2,8})?)?)");
    std::smatch parts;
    if (!std::regex_match(text, parts, pattern)) return std::nullopt;
    const auto part = [&](int i) { return integer(parts[i]); };
    const absl::CivilSecond time(part(1), part(2), part(3), part(4), part(5), part(6));
    const auto offset = parts[8].matched ? parse_offset(parts[8]) : std::nullopt;
    if (part(1) == 0 || time.month() != part(2) || offset.has_value() != parts[8].matched) return std::nullopt;
    return Date{time - absl::CivilSecond(1970), std::stoi((parts[7].str() + "000000").substr(0, 6)), offset};
  }

  bool is_duration_, reads_clock_, needs_zone_as_in_training_;
  std::string zone_name_;
  absl::TimeZone zone_;
};

inline Converter converter_for(ONNXTensorElementDataType type, const Json& contract, bool has_one_missing_value) {
  const bool is_text = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
  const Json& kind = contract.at("kind");
  if (!contract.value("used", true))
    return [is_text](const Json&) { return is_text ? Cell(std::string()) : Cell(0.0); };
  if (is_text && kind != "number") return TextConverter(contract, has_one_missing_value);
  if (is_text) {
    return [](const Json& value) {
      return std::isnan(to_number(value)) ? std::string() : as_python_float(to_number(value));
    };
  }
  std::function<double(const Json&)> to_double = to_number;
  if (kind == "date" || kind == "duration" || contract.value("reads_clock", false)) to_double = TimeConverter(contract);
  Converter converter;
  with_number_type(type, [&](auto zero) {
    using Number = decltype(zero);
    if constexpr (std::is_integral_v<Number>)
      converter = to_integer<Number>;
    else
      converter = [to_double](const Json& value) { return double{static_cast<Number>(to_double(value))}; };
  });
  return converter;
}

// For a column of an inputs="matrix" file, in which text goes by its position among the `categories`.
inline Converter in_matrix(Converter convert, ONNXTensorElementDataType matrix_type, const Json& categories) {
  std::unordered_map<std::string, double> codes;
  for (size_t code = 0; code < categories.size(); ++code) codes[as_key(categories[code])] = static_cast<double>(code);
  codes[""] = kNaN;
  const uint64_t limit = uint64_t{1} << (matrix_type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ? 24 : 53);
  return [convert = std::move(convert), codes = std::move(codes), limit](const Json& value) -> Cell {
    Cell cell = convert(value);
    if (const auto* text = std::get_if<std::string>(&cell)) {
      const auto found = codes.find(*text);
      return found == codes.end() ? -1.0 : found->second;
    }
    uint64_t digits = std::holds_alternative<uint64_t>(cell) ? std::get<uint64_t>(cell) : 0;
    if (const auto* integer = std::get_if<int64_t>(&cell))
      digits = *integer < 0 ? 0 - static_cast<uint64_t>(*integer) : static_cast<uint64_t>(*integer);
    while (digits > limit && digits % 2 == 0) digits /= 2;
    if (digits > limit) throw BadValue("which the file's matrix would round. Export the model with inputs='columns'.");
    return cell;
  };
}

// ---- Rows. A reader finds the value of each column, and gives no pointer for one that is not used.

using Values = std::vector<const Json*>;
using RowReader = std::function<Values(const Json&)>;

inline RowReader list_reader(size_t width) {
  return [width](const Json& row) {
    if (width == 1 && row.is_primitive()) return Values{&row};
    if (!row.is_array() || row.size() != width) {
      throw BadValue(
          absl::StrCat("The file has no column names, so a row is a list of ", width, " values, in training order."));
    }
    Values values;
    for (const Json& value : row) values.push_back(&value);
    return values;
  };
}

// Libraries rewrite the names of columns in these two ways.
inline std::string with_underscores(const std::string& name) { return absl::StrReplaceAll(name, {{" ", "_"}}); }

inline std::string as_identifier(const std::string& name) {
  std::string result = !name.empty() && absl::ascii_isdigit(name[0]) ? "_" : "";
  for (const char c : name) result += absl::ascii_isalnum(c) || !absl::ascii_isascii(c) || c == '+' ? c : '_';
  return result;
}

inline const Json& value_in(const Json& record, const std::string& name, const Texts& all_names) {
  if (const auto found = record.find(name); found != record.end()) return *found;
  for (const auto rewrite : {with_underscores, as_identifier}) {
    Values found;
    for (const auto& [key, value] : record.get_ref<const Json::object_t&>())
      if ((rewrite(key) == name || key == rewrite(name)) && !contains(all_names, key)) found.push_back(&value);
    if (found.size() == 1) return *found[0];
  }
  throw AbsentColumn("The record has no key '" + name + "'. Give null for a missing value.", name);
}

inline RowReader record_reader(Texts names, std::vector<bool> is_used) {
  return [names = std::move(names), is_used = std::move(is_used)](const Json& row) {
    if (!row.is_object()) throw BadValue("It is " + shown(row) + ", and must be an object with a key for each column.");
    Values values(names.size());
    for (size_t i = 0; i < names.size(); ++i)
      if (is_used[i]) values[i] = &value_in(row, names[i], names);
    return values;
  };
}

// A scoring function was traced on one shape of record. It may have defaults for other shapes, and may tell None from
// NaN, so a record is passed on only if the file is known to answer as the function does.
class FunctionReader {
 public:
  // `keys` has the name or the position of each column.
  FunctionReader(const Json& function, const Json& keys, const std::vector<bool>& is_number)
      : keys_(keys), absent_keys_(function.at("absent_keys").get<Texts>()) {
    Json flat_paths = Json::array();
    for (size_t i = 0; i < keys.size(); ++i) {
      flat_paths.push_back(Json::array({keys[i]}));
      takes_null_.push_back(!is_number[i] || contains(function.at("none_for_nan"), keys[i]));
      takes_nan_.push_back(!is_number[i] || !contains(function.at("none_only"), keys[i]));
    }
    flat_ = containers_of(flat_paths);
    nested_ = function.at("keys").is_null() ? flat_ : containers_of(function["keys"]);
  }

  Values operator()(const Json& row) const {
    const auto is_given = [&](const Json& key) { return row.contains(as_key(key)); };
    const bool is_bare = keys_ == Json::array({0}) && row.is_primitive();
    Values values =
        is_bare ? Values{&row} : collect(row, std::all_of(keys_.begin(), keys_.end(), is_given) ? flat_ : nested_);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i]->is_null() ? takes_null_[i] : takes_nan_[i] || !is_nan(*values[i])) continue;
      throw BadValue(
          absl::StrCat("Column '", as_key(keys_[i]), "' holds ", shown(*values[i]),
                       ", for which the file does not have the function's answer. Give a number, or ",
                       values[i]->is_null() ? "NaN" : "null", " if the function takes that for a missing value."),
          as_key(keys_[i]));
    }
    return values;
  }

 private:
  // An object or a list in the sample's record.
  struct Container {
    struct Part {
      bool is_column;
      // That of the column or of the container.
      size_t position;
    };
    // Joined by dots, with one at the end. Empty for the record itself.
    std::string path;
    std::map<Json, Part> parts;
  };

  // Each comes after the one that holds it.
  static std::vector<Container> containers_of(const Json& paths) {
    std::vector<Container> containers(1);
    for (size_t column = 0; column < paths.size(); ++column) {
      size_t at = 0;
      for (const Json& key : paths[column]) {
        const bool is_column = &key == &paths[column].back();
        const Container::Part part{is_column, is_column ? column : containers.size()};
        const size_t next = containers.at(at).parts.emplace(key, part).first->second.position;
        if (!is_column && next == containers.size())
          containers.push_back({containers[at].path + as_key(key) + ".", {}});
        at = next;
      }
    }
    return containers;
  }

  static BadValue fault(const Container& container, const std::string& cause, const std::string& key = "") {
    const std::string name = container.path.substr(0, container.path.size() - 1);
    return BadValue((name.empty() ? "The record " : "'" + name + "' ") + cause,
                    key.empty() ? name : container.path + key);
  }

  void require_shape(const Json& given, const Container& container) const {
    const bool is_list = container.parts.count(0) > 0;
    const size_t size = container.parts.size();
    if (is_list && given.is_array()) {
      if (given.size() == size) return;
      throw fault(container, absl::StrCat("has ", given.size(), " values, and the file takes ", size, "."));
    }
    if (!given.is_object()) {
      const std::string form = is_list ? absl::StrCat("a list of ", size, " values") : "an object";
      throw fault(container, "is " + shown(given) + ", and must be " + form + ", as in the sample.");
    }
    for (const std::string& key : absent_keys_) {
      if (!given.contains(key) || container.parts.count(key) > 0) continue;
      const std::string cause = "', but the file holds the function's default. Export from a sample with it.";
      throw fault(container, absl::StrCat("has the key '", key, cause), key);
    }
  }

  [[nodiscard]] Values collect(const Json& row, const std::vector<Container>& containers) const {
    Values values(keys_.size()), given(containers.size(), &row);
    for (size_t i = 0; i < containers.size(); ++i) {
      const Json& holder = *given[i];
      require_shape(holder, containers[i]);
      for (const auto& [key, part] : containers[i].parts) {
        const std::string name = as_key(key);
        if (holder.is_object() && !holder.contains(name))
          throw fault(containers[i], "has no key '" + name + "'. Add it, with the function's default if it has one.",
                      name);
        (part.is_column ? values : given).at(part.position) =
            holder.is_array() ? &holder.at(key.get<size_t>()) : &holder[name];
      }
    }
    return values;
  }

  Json keys_;
  Texts absent_keys_;
  std::vector<bool> takes_null_, takes_nan_;
  std::vector<Container> flat_, nested_;
};

// The columns of a file, and the way from rows to its input tensors.
class Signature {
 public:
  Signature(const Ort::Session& session, const Json& metadata) : has_offset_(metadata.contains("offset")) {
    std::vector<const Json*> contracts;
    for (const Json& each : member(metadata, "contract"))
      contracts.insert(contracts.end(), each.value("count", size_t{1}), &each);
    for (size_t i = 0; i < session.GetInputCount(); ++i) add_input(session, i, metadata, contracts.size());
    if (!contracts.empty() && contracts.size() != fields_.size())
      throw InputError("The file's inputs do not match its metadata. Export the model again.");

    const Json& function = member(metadata, "function");
    const Json& takes = member(function, "takes");
    const bool takes_records = !takes.is_null() && takes != "table";
    has_names_ = takes != "list" && takes != "array" &&
                 std::all_of(fields_.begin(), fields_.end(), [](const Field& each) { return each.name.is_string(); });
    Json keys;
    std::vector<bool> is_used, is_number;
    for (size_t i = 0; i < fields_.size(); ++i) {
      const Field& field = fields_[i];
      // Releases up to 0.2.0 recorded only where the dates are.
      const Json contract = contracts.empty() ? Json{{"kind", "any"}, {"reads_clock", field.is_date}} : *contracts[i];
      keys.push_back(has_names_ ? field.name : Json(i));
      columns.push_back(as_key(keys.back()));
      is_used.push_back(contract.value("used", true));
      is_number.push_back(is_used.back() && contract.at("kind") == "number");
      const Converter convert = converter_for(field.type, contract, has_names_ && !takes_records);
      converters_.push_back(field.codes ? in_matrix(convert, inputs_[0].type, *field.codes) : convert);
    }
    if (takes_records)
      read_ = FunctionReader(function, keys, is_number);
    else
      read_ = has_names_ ? record_reader(columns, is_used)
                         : list_reader(columns.size() + (has_offset_ ? inputs_.back().width : 0));
  }

  // A row's values for all inputs, in their order. Throws a BadValue.
  [[nodiscard]] Cells cells_of(const Json& row) const {
    const Values values = read_(row);
    Cells cells;
    cells.reserve(values.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      try {
        cells.push_back(converters_[i](values[i] ? *values[i] : row));
      } catch (const BadValue& error) {
        throw BadValue("Column '" + columns[i] + "' holds " + shown(*values[i]) + ", " + error.what(), columns[i]);
      }
    }
    if (has_offset_) add_offset(row, cells);
    return cells;
  }

  // `cause` is the message of a guard. The error adds the values of the columns that it names.
  [[nodiscard]] RejectedRowError rejection(const std::string& cause, const Json& row, size_t position) const {
    const Values values = read_(row);
    Texts named, notes;
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto is_quoted = [&](const char* quote) { return absl::StrContains(cause, quote + columns[i] + quote); };
      if (!values[i] || !(is_quoted("'") || is_quoted("\""))) continue;
      named.push_back(columns[i]);
      notes.push_back("'" + columns[i] + "' is " + shown(*values[i]));
    }
    if (named.empty()) return {position, "", cause + "."};
    return {position, named[0], cause + " (" + absl::StrJoin(notes, ", ") + ")."};
  }

  // A file that fixes the size of a batch gets the first row again to fill it.
  [[nodiscard]] std::vector<Ort::Value> tensors_of(std::vector<const Cells*> rows) const {
    rows.resize(std::max(rows.size(), batch_size), rows[0]);
    std::vector<Ort::Value> tensors;
    size_t start = 0;
    for (const Input& input : inputs_) {
      tensors.push_back(tensor_of(input, rows, start));
      start += input.width;
    }
    return tensors;
  }

  [[nodiscard]] std::vector<const char*> input_names() const {
    std::vector<const char*> names;
    names.reserve(inputs_.size());
    for (const Input& input : inputs_) names.push_back(input.name.c_str());
    return names;
  }

  // The name, or else the position, of each.
  Texts columns;
  // 0 unless the file takes only batches of that many rows.
  size_t batch_size = 0;

 private:
  struct Input {
    std::string name;
    ONNXTensorElementDataType type;
    std::vector<int64_t> shape;
    // The number of a row's values.
    size_t width;
  };

  // A column as the file describes it.
  struct Field {
    Json name;
    ONNXTensorElementDataType type;
    bool is_date;
    // Only in the matrix of an inputs="matrix" file: its categories, or null for a number.
    std::optional<Json> codes;
  };

  static ONNXTensorElementDataType type_named(const std::string& name) {
    static const Texts names = {"",      "float32", "uint8", "int8",    "uint16",  "int16",  "int32",
                                "int64", "text",    "bool",  "float16", "float64", "uint32", "uint64"};
    return static_cast<ONNXTensorElementDataType>(std::find(names.begin(), names.end(), name) - names.begin());
  }

  void add_input(const Ort::Session& session, size_t position, const Json& metadata, size_t contract_width) {
    const Ort::TypeInfo info = session.GetInputTypeInfo(position);
    const auto tensor = info.GetTensorTypeAndShapeInfo();
    const std::string name = session.GetInputNameAllocated(position, Ort::AllocatorWithDefaultOptions()).get();
    Input& input = inputs_.emplace_back(Input{name, tensor.GetElementType(), tensor.GetShape(), 1});
    const bool is_offset = has_offset_ && position + 1 == session.GetInputCount();
    const Json entry = is_offset ? Json() : metadata.at("inputs").at(position);
    Json names = member(entry, "columns");
    if (names.is_null() && metadata["inputs"].size() > 1) names.push_back(name);
    const size_t open_width = std::max({names.size(), session.GetInputCount() == 1 ? contract_width : 0, size_t{1}});
    batch_size = static_cast<size_t>(std::max<int64_t>(input.shape.at(0), 0));
    for (size_t axis = 1; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] <= 0) input.shape[axis] = static_cast<int64_t>(open_width);
      input.width *= static_cast<size_t>(input.shape[axis]);
    }
    const bool is_matrix = entry.contains("dtypes");
    for (size_t i = 0; i < input.width && !is_offset; ++i) {
      const auto type = is_matrix ? type_named(entry["dtypes"].at(i).get<std::string>()) : input.type;
      if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && !with_number_type(type, [](auto) {}))
        throw InputError("The input '" + name +
                         "' has a type such as float16. Export from a sample that has float32 there.");
      fields_.push_back(
          {names.size() == input.width ? names[i] : Json(), type, contains(member(entry, "dates"), i), {}});
      if (is_matrix) fields_.back().codes.emplace(entry.at("categories").at(i));
    }
  }

  void add_offset(const Json& row, Cells& cells) const {
    const Input& offset = inputs_.back();
    const Json& given = has_names_ ? member(row, offset.name) : row;
    Json::array_t values = given.is_array() ? given.get<Json::array_t>() : Json::array_t(1, given);
    if (!has_names_) values.erase(values.begin(), values.begin() + static_cast<std::ptrdiff_t>(columns.size()));
    if (values.size() != offset.width || !std::all_of(values.begin(), values.end(), std::mem_fn(&Json::is_number))) {
      const std::string form = offset.width > 1 ? absl::StrCat("a list of ", offset.width, " numbers") : "a number";
      throw BadValue("'" + offset.name + "' must be " + form + ".", offset.name);
    }
    for (const Json& value : values) cells.emplace_back(value.get<double>());
  }

  static Ort::Value tensor_of(const Input& input, const std::vector<const Cells*>& rows, size_t start) {
    std::vector<int64_t> shape = input.shape;
    shape[0] = static_cast<int64_t>(rows.size());
    auto tensor = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(), input.type);
    const auto for_each_cell = [&](auto write) {
      size_t position = 0;
      for (const Cells* row : rows)
        for (size_t i = start; i < start + input.width; ++i) write(position++, (*row)[i]);
    };
    const bool has_numbers = with_number_type(input.type, [&](auto zero) {
      using Number = decltype(zero);
      auto* data = tensor.template GetTensorMutableData<Number>();
      for_each_cell([&](size_t position, const Cell& cell) { data[position] = number_in<Number>(cell); });
    });
    if (has_numbers) return tensor;
    for_each_cell([&](size_t position, const Cell& cell) {  // FillStringTensor would cut a text at a NUL
      const auto& text = std::get<std::string>(cell);
      text.copy(tensor.GetResizedStringTensorElementBuffer(position, text.size()), text.size());
    });
    return tensor;
  }

  template <typename Number>
  static Number number_in(const Cell& cell) {
    if (const auto* value = std::get_if<double>(&cell)) return static_cast<Number>(*value);
    if (const auto* value = std::get_if<int64_t>(&cell)) return static_cast<Number>(*value);
    return static_cast<Number>(std::get<uint64_t>(cell));
  }

  bool has_offset_, has_names_;
  // The offset is last.
  std::vector<Input> inputs_;
  std::vector<Field> fields_;
  std::vector<Converter> converters_;
  RowReader read_;
};

// ---- Results

// An output tensor with the rows on its first axis.
struct Matrix {
  // NaN and infinity are null, as in JSON.
  [[nodiscard]] Json::array_t row(size_t position) const {
    const auto first = values.begin() + static_cast<std::ptrdiff_t>(position * width);
    Json::array_t own(first, first + static_cast<std::ptrdiff_t>(width));
    for (Json& value : own)
      if (value.is_number_float() && !std::isfinite(value.get<double>())) value = nullptr;
    return own;
  }

  Json::array_t values;
  size_t width = 0;
  ONNXTensorElementDataType type{};
  // What a number or a boolean is in a row without an answer. Null for unsigned integers, which cannot show that.
  Json no_answer;
};

// With `is_stacked`, the tensor is [targets, rows, classes], and gives a matrix for each target.
inline void add_matrices(const Ort::Value& tensor, bool is_stacked, std::vector<Matrix>& matrices) {
  const auto info = tensor.GetTensorTypeAndShapeInfo();
  const auto shape = info.GetShape();
  const size_t count = is_stacked && shape.size() == 3 ? static_cast<size_t>(shape[0]) : 1;
  const size_t size = info.GetElementCount() / count;
  for (size_t start = 0, i = 0; i < count; ++i, start += size) {
    Matrix& matrix = matrices.emplace_back();
    matrix.width = size / static_cast<size_t>(shape.at(is_stacked && shape.size() == 3 ? 1 : 0));
    matrix.type = info.GetElementType();
    const bool has_numbers = with_number_type(matrix.type, [&](auto zero) {
      using Number = decltype(zero);
      const Number* data = tensor.GetTensorData<Number>() + start;
      matrix.values.assign(data, data + size);
      if (std::is_signed_v<Number> || std::is_same_v<Number, bool>)
        matrix.no_answer = std::is_integral_v<Number> ? Json(std::numeric_limits<Number>::min()) : Json(kNaN);
    });
    if (has_numbers) continue;
    if (matrix.type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
      throw InputError("An output has a type such as float16. Export from a sample that has float32.");
    for (size_t k = start; k < start + size; ++k) matrix.values.emplace_back(tensor.GetStringTensorElement(k));
  }
}

// The outputs of a file under the names of the results, classes and targets that they stand for.
class ResultReader {
 public:
  // The matrices of each of the `outputs`. Only a classifier of several targets has several for one.
  using Outputs = std::vector<std::vector<Matrix>>;

  ResultReader(const Texts& names, const Json& metadata, bool explain)
      : is_function_(metadata.contains("function")),
        skips_bad_rows_(member(options_in(metadata), "on_invalid") == "nan") {
    const Texts roles = roles_of(names, metadata);
    const Json& classes = metadata.at("classes");
    const bool is_classifier = !classes.is_null() && !is_function_;
    for (size_t i = 0; i < names.size(); ++i) {
      if (is_extra(roles[i])) continue;
      if (!is_classifier) add_other(roles[i], is_function_ ? Json() : member(metadata, "targets"));
      outputs.push_back(names[i]);
    }
    main_count = outputs.size();
    if (is_classifier) add_classifier(metadata);
    const auto add_output = [&](const std::string& role) {
      const auto found = std::find(roles.begin(), roles.end(), role);
      if (found != roles.end()) outputs.push_back(names[static_cast<size_t>(found - roles.begin())]);
      return found != roles.end();
    };
    if (explain && add_output("contributions")) add_contributions(metadata);
    if (explain && add_output("reasons") && add_output("reason_values")) add_reasons();
    const Json labels = classes.flatten();
    while (contains(labels, no_label_)) no_label_ += '?';
  }

  [[nodiscard]] Result no_answer() const {
    Result result;
    for (const auto& [name, field] : fields_) result[name] = nullptr;
    return result;
  }

  [[nodiscard]] Result read(const Outputs& matrices, size_t row) const {
    if (is_rejected(matrices, row)) return no_answer();
    Result result;
    for (const auto& [name, field] : fields_) result[name] = field(matrices, row);
    return result;
  }

  // Those that the results are made of. The first `main_count` are not explanations.
  Texts outputs;
  size_t main_count = 0;
  // Whether the main outputs after the first hold the scores of several targets.
  bool has_several_targets = false;

 private:
  using Field = std::function<Json(const Outputs&, size_t row)>;

  // The roles of the outputs that options add, each with its option, in the order in which a file lists them.
  static constexpr std::array<std::pair<const char*, const char*>, 7> kExtraOutputs = {{
      {"class_labels", "output_class_labels"},
      {"score_samples", "score_samples"},
      {"decision_path", "decision_path"},
      {"decision_leaf", "decision_leaf"},
      {"contributions", "contributions"},
      {"reasons", "reasons"},
      {"reason_values", "reasons"},
  }};

  static bool is_extra(const std::string& role) {
    return std::any_of(kExtraOutputs.begin(), kExtraOutputs.end(),
                       [&](const auto& each) { return role == each.first; });
  }

  // The names that the outputs had before `final_types`. An old file shows only its extra outputs, by its options.
  static Texts roles_of(Texts names, const Json& metadata) {
    Texts roles, asked;
    for (const std::string& name : names)
      for (const Json& output : member(metadata, "outputs"))
        if (output.at("name") == name) roles.push_back(as_key(output.at("role")));
    if (roles.size() == names.size()) return roles;
    const Json options = options_in(metadata);
    for (const auto& [role, option] : kExtraOutputs)
      if (member(options, option) == true) asked.emplace_back(role);
    if (asked.size() < names.size() && std::none_of(names.begin(), names.end(), is_extra))
      std::copy(asked.rbegin(), asked.rend(), names.rbegin());
    return names;
  }

  static Json by_key(const Json& keys, Json::array_t parts) {
    Json object = Json::object();
    for (size_t i = 0; i < keys.size(); ++i) object[as_key(keys[i])] = std::move(parts.at(i));
    return object;
  }

  // By key if there is one for each. Otherwise a list, or the only part.
  static Json grouped(Json::array_t parts, const Json& keys) {
    if (keys.is_array() && keys.size() == parts.size()) return by_key(keys, std::move(parts));
    return parts.size() == 1 ? std::move(parts[0]) : Json(std::move(parts));
  }

  void add_other(const std::string& role, const Json& targets) {
    constexpr std::string_view kResult = "result:";
    std::string name = outputs.empty() ? "prediction" : role;
    if (role == "label" || role == "output_label") name = "label";
    if (role == "probabilities" || role == "output_probability") name = "probabilities";
    if (role == "scores") name = role;
    if (role.rfind(kResult, 0) == 0) name = role.substr(kResult.size());
    fields_[name] = [at = outputs.size(), keys = name == "probabilities" ? Json() : targets](
                        const Outputs& all, size_t row) { return grouped(all[at][0].row(row), keys); };
  }

  void add_classifier(const Json& metadata) {
    const Json &classes = metadata["classes"], &targets = member(metadata, "targets");
    has_several_targets = classes.at(0).is_array();
    fields_["label"] = [classes, targets](const Outputs& all, size_t row) {
      Json::array_t labels = all[0][0].row(row);
      for (size_t i = 0; i < labels.size(); ++i) {  // a file gives booleans as integers
        const Json& example = classes[0].is_array() ? classes.at(i).at(0) : classes[0];
        if (example.is_boolean() && labels[i].is_number()) labels[i] = labels[i] == 1;
      }
      return grouped(std::move(labels), targets);
    };
    const bool is_raw = member(options_in(metadata), "raw_scores") == true;
    const bool has_probabilities = metadata.value("has_probabilities", !is_raw);
    if (main_count == 1 || !(has_probabilities || is_raw)) return;
    fields_[has_probabilities ? "probabilities" : "scores"] = [classes, targets, end = main_count](const Outputs& all,
                                                                                                   size_t row) {
      Json::array_t parts;
      if (classes[0].is_array()) {  // a forest pads all targets to the widest
        for (const Matrix& matrix : all[1]) parts.push_back(by_key(classes.at(parts.size()), matrix.row(row)));
        return grouped(std::move(parts), targets);
      }
      for (size_t at = 1; at < end; ++at)  // zipmap="columns" has an output for each class
        for (Json& value : all[at][0].row(row)) parts.push_back(std::move(value));
      return grouped(std::move(parts), classes);
    };
  }

  // The output is [rows, names + 1] or [rows, outputs, names + 1], with the base value last.
  void add_contributions(const Json& metadata) {
    const Json& names = metadata.at("contributions");
    Json favoured = metadata.contains("explained_scores") || has_several_targets ? Json() : metadata["classes"];
    for (const Json& score : member(metadata, "explained_scores"))  // too few keys make a list
      if (!score.at("favours").is_null() && !contains(favoured, score["favours"])) favoured.push_back(score["favours"]);
    const Json keys = metadata.value("targets", favoured);
    for (const bool is_base : {false, true}) {
      fields_[is_base ? "base_value" : "contributions"] = [names, keys, is_base, at = outputs.size() - 1](
                                                              const Outputs& all, size_t row) {
        Json::array_t parts, own;
        for (Json& value : all[at][0].row(row)) {
          own.push_back(std::move(value));
          if (own.size() <= names.size()) continue;
          parts.push_back(is_base ? own.back() : by_key(names, own));
          own.clear();
        }
        return parts.size() == 1 ? parts[0] : grouped(std::move(parts), keys);
      };
    }
  }

  void add_reasons() {
    fields_["reasons"] = [at = outputs.size() - 2](const Outputs& all, size_t row) {
      const Json::array_t columns = all[at][0].row(row), values = all[at + 1][0].row(row);
      Json reasons = Json::array();
      for (size_t i = 0; i < columns.size(); ++i)
        if (!as_key(columns[i]).empty()) reasons.push_back({{"column", columns[i]}, {"value", values.at(i)}});
      return reasons;
    };
  }

  // One result of a function may be missing by itself, so there all must show that the row has no answer.
  [[nodiscard]] bool is_rejected(const Outputs& matrices, size_t row) const {
    if (is_function_ && !skips_bad_rows_) return false;
    bool is_shown = false;
    for (size_t at = 0; at < (is_function_ ? main_count : 1); ++at) {
      const Matrix& matrix = matrices[at][0];
      const Json none = matrix.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING ? Json(no_label_) : matrix.no_answer;
      for (size_t i = row * matrix.width; i < (row + 1) * matrix.width && !none.is_null(); ++i) {
        const bool is_none = is_nan(matrix.values[i]) || matrix.values[i] == none;
        if (!is_none) return false;
        is_shown = is_shown || !none.is_boolean();
      }
    }
    return is_shown;
  }

  bool is_function_, skips_bad_rows_;
  // What a text output holds for a row without an answer.
  std::string no_label_;
  std::map<std::string, Field> fields_;
};

// onnxruntime's session for the predictions of a file, with or without their explanations.
class Session {
 public:
  Session(std::string_view bytes, const Options& options, ResultReader result_reader)
      : reader(std::move(result_reader)) {
    const OnnxFile file(bytes);
    for (size_t at = 0; at < reader.outputs.size(); ++at) {
      for (std::string& name : file.tensors_of(reader.outputs[at])) {
        tensors_.push_back(std::move(name));
        output_of_.push_back(at);
      }
    }
    const std::string pruned = file.pruned(tensors_);
    Ort::SessionOptions settings;
    settings.SetIntraOpNumThreads(options.threads).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    if (!options.accelerator.empty())
      settings.RegisterCustomOpsLibrary(std::filesystem::absolute(options.accelerator).c_str());
    runtime_ = Ort::Session(environment_, pruned.data(), pruned.size(), settings);
  }

  [[nodiscard]] ResultReader::Outputs run(const Signature& signature, const std::vector<const Cells*>& rows) const {
    const auto inputs = signature.tensors_of(rows);
    std::vector<const char*> names;
    names.reserve(tensors_.size());
    for (const std::string& name : tensors_) names.push_back(name.c_str());
    const auto tensors = runtime_.Run(Ort::RunOptions{nullptr}, signature.input_names().data(), inputs.data(),
                                      inputs.size(), names.data(), names.size());
    ResultReader::Outputs outputs(reader.outputs.size());
    for (size_t i = 0; i < tensors.size(); ++i)
      add_matrices(tensors[i], reader.has_several_targets && output_of_[i] == 1, outputs[output_of_[i]]);
    return outputs;
  }

  [[nodiscard]] const Ort::Session& runtime() const { return runtime_; }

  ResultReader reader;

 private:
  Ort::Env environment_;
  // Its `Run` is safe from several threads, but not const.
  mutable Ort::Session runtime_{nullptr};
  Texts tensors_;
  // For each tensor, its position among the reader's outputs.
  std::vector<size_t> output_of_;
};

// A guard is a node that fails for a rejected row, and whose name says why. Empty for any other failure.
inline std::string cause_of(const Ort::Exception& error) {
  constexpr std::string_view kStart = "Invalid row: ", kEnd = "' Status Message", kIndex = "idx=";
  const std::string message = error.what();
  const size_t start = message.find(kStart), end = message.find(kEnd, start), index = message.find(kIndex, end);
  if (index == std::string::npos) return "";
  const std::string column = absl::StrCat("column '", std::stoll(message.substr(index + kIndex.size())) - 1, "'");
  return absl::StrReplaceAll(message.substr(start + kStart.size(), end - start - kStart.size()),
                             {{"the column whose number, counted from 1, is idx below", column}});
}

inline std::string read_file(const std::filesystem::path& path) {
  std::error_code error;
  const auto size = std::filesystem::file_size(path, error);
  std::string bytes(error ? 0 : size, '\0');
  if (!error && std::ifstream(path, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size)))
    return bytes;
  throw InputError("Cannot read " + path.string() + (error ? ": " + error.message() : "") + ".");
}

}  // namespace detail

// An exported file. It can be called from several threads at once, and a copy shares the sessions.
class Predictor {
 public:
  explicit Predictor(const std::filesystem::path& file, const Options& options = {})
      : Predictor(from_bytes(detail::read_file(file), options)) {}

  static Predictor from_bytes(std::string bytes, const Options& options = {}) {
    try {
      const detail::OnnxFile file(bytes);
      auto metadata = file.metadata();
      const auto outputs = file.outputs();
      return {std::move(bytes), outputs, std::move(metadata), options};
    } catch (const nlohmann::json::exception& error) {
      throw InputError(std::string("The file's metadata is damaged. Export the model again. ") + error.what());
    } catch (const Ort::Exception& error) {
      throw InputError(std::string("onnxruntime cannot load the file or the accelerator. ") + error.what());
    }
  }

  // A result for each record. Throws a RejectedRowError for a row without an answer.
  // `explain` adds the file's contributions and reasons. Only such a call spends time on them.
  [[nodiscard]] std::vector<Result> predict(const std::vector<Record>& records, bool explain = false) const {
    return predict_range(records.data(), records.size(), explain);
  }

  [[nodiscard]] Result predict_one(const Record& record, bool explain = false) const {
    return std::move(predict_range(&record, 1, explain)[0]);
  }

  // The name, or else the position, of each.
  [[nodiscard]] const std::vector<std::string>& columns() const { return signature_.columns; }
  // The fields that docs/inputs.md lists.
  [[nodiscard]] const nlohmann::json& metadata() const { return metadata_; }
  [[nodiscard]] bool can_explain() const { return explaining_.valid(); }

 private:
  using SharedSession = std::shared_ptr<const detail::Session>;

  // The rows of one run that could be converted.
  struct Batch {
    std::vector<size_t> positions;
    std::vector<detail::Cells> cells;
  };

  // The most that the widest tensor of one run takes.
  static constexpr size_t kBytesPerRun = size_t{1} << 25, kMinRowsPerRun = 16, kMaxRowsPerRun = 4096;
  // Text may be cut into a matrix as wide as its longest row, of strings that take this much each.
  static constexpr size_t kBytesPerCharacter = 32;

  Predictor(std::string bytes, const detail::Texts& outputs, nlohmann::json fields, const Options& options)
      : metadata_(std::move(fields)),
        predicting_(std::make_shared<detail::Session>(bytes, options, detail::ResultReader(outputs, metadata_, false))),
        signature_(predicting_->runtime(), metadata_),
        skips_bad_rows_(detail::member(detail::options_in(metadata_), "on_invalid") == "nan"),
        widest_row_bytes_(metadata_.value("widest_row_bytes", size_t{0})) {
    detail::ResultReader reader(outputs, metadata_, true);
    if (reader.outputs.size() == reader.main_count) return;
    explaining_ = std::async(std::launch::deferred, [bytes = std::move(bytes), options, reader = std::move(reader)] {
      return SharedSession(std::make_shared<detail::Session>(bytes, options, reader));
    });
  }

  std::vector<Result> predict_range(const Record* records, size_t count, bool explain) const {
    if (explain && !can_explain())
      throw InputError("The file has no explanations. Export it with the option `contributions` or `reasons`.");
    const detail::Session& session = explain ? *std::shared_future(explaining_).get() : *predicting_;
    std::vector<Result> results(count);
    Batch batch;
    size_t row_bytes = widest_row_bytes_;
    const auto flush = [&] {
      score(session, batch, records, results);
      batch = {};
      row_bytes = widest_row_bytes_;
    };
    for (size_t row = 0; row < count; ++row) {
      auto cells = cells_of(records[row], row);
      if (!cells) {
        results[row] = session.reader.no_answer();
        continue;
      }
      size_t own_bytes = 0;
      for (const detail::Cell& cell : *cells)
        if (const auto* text = std::get_if<std::string>(&cell))
          own_bytes = std::max(own_bytes, text->size() * kBytesPerCharacter);
      if (batch.cells.size() >= rows_per_run(std::max(row_bytes, own_bytes))) flush();
      row_bytes = std::max(row_bytes, own_bytes);
      batch.positions.push_back(row);
      batch.cells.push_back(std::move(*cells));
    }
    flush();
    return results;
  }

  [[nodiscard]] size_t rows_per_run(size_t row_bytes) const {
    if (signature_.batch_size > 0) return signature_.batch_size;
    return std::clamp(kBytesPerRun / (row_bytes + 1), kMinRowsPerRun, kMaxRowsPerRun);
  }

  // None for a row that is skipped.
  [[nodiscard]] std::optional<detail::Cells> cells_of(const Record& record, size_t row) const {
    try {
      return signature_.cells_of(record);
    } catch (const detail::AbsentColumn& error) {
      throw RejectedRowError(row, error.column, error.what());
    } catch (const detail::BadValue& error) {
      if (skips_bad_rows_) return std::nullopt;
      throw RejectedRowError(row, error.column, error.what());
    }
  }

  // Where a guard fails, runs of half the size go on from the same row, until the first rejected one is alone.
  void score(const detail::Session& session, const Batch& batch, const Record* records,
             std::vector<Result>& results) const {
    for (size_t start = 0, size = batch.cells.size(); start < batch.cells.size();) {
      std::vector<const detail::Cells*> rows;
      for (size_t i = start; i < std::min(start + size, batch.cells.size()); ++i) rows.push_back(&batch.cells[i]);
      try {
        const auto outputs = session.run(signature_, rows);
        for (size_t i = 0; i < rows.size(); ++i) results[batch.positions[start++]] = session.reader.read(outputs, i);
      } catch (const Ort::Exception& error) {
        const std::string cause = detail::cause_of(error);
        if (cause.empty()) throw;
        if (rows.size() == 1)
          throw signature_.rejection(cause, records[batch.positions[start]], batch.positions[start]);
        size = (rows.size() + 1) / 2;
      }
    }
  }

  nlohmann::json metadata_;
  SharedSession predicting_;
  // The first call that asks for explanations opens it.
  std::shared_future<SharedSession> explaining_;
  detail::Signature signature_;
  bool skips_bad_rows_;
  size_t widest_row_bytes_;
};

}  // namespace skl2onnx_ext

#endif  // SKL2ONNX_EXT_H_
