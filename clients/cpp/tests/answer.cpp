// Usage: answer FOLDER [ACCELERATOR_LIBRARY] < cases.json
// Prints the answer to each request of .ci/clients.py, after some checks of what JSON cannot ask.
#include <skl2onnx_ext.h>

#include <iostream>

namespace {

using nlohmann::json;
using skl2onnx_ext::Predictor;
using skl2onnx_ext::Record;

void require(bool condition, const std::string& promise) {
  if (!condition) throw std::logic_error("This is not so: " + promise);
}

template <typename Call>
void require_error(const std::string& words, Call call) {
  std::string message;
  try {
    static_cast<void>(call());
  } catch (const skl2onnx_ext::InputError& error) {
    message = error.what();
  }
  require(absl::StrContains(message, words), "the error '" + message + "' says " + words);
}

Record order() {
  Record row;
  row["placed"] = "2024-07-01T09:30:00+02:00";
  row["plan"] = "plus";
  row["town"] = nullptr;
  row["unit price"] = 7.5F;
  row["items"] = 3;
  row["gift"] = false;
  return row;
}

void check_values(const Predictor& predictor) {
  Record row = order();
  row["town"] = std::nan("");
  require(predictor.predict_one(row) == predictor.predict_one(order()), "NaN is a missing text");
  row["town"] = "Z\xfcrich";
  require_error("UTF-8", [&] { return predictor.predict_one(row); });
  require_error("no explanations", [&] { return predictor.predict_one(order(), true); });
}

void check_a_rejection_in_a_large_batch(const Predictor& predictor) {
  std::vector<Record> rows(5000, order());
  rows[4500]["plan"] = rows[4999]["plan"] = "gold";
  json found;
  try {
    static_cast<void>(predictor.predict(rows));
  } catch (const skl2onnx_ext::RejectedRowError& error) {
    found = {error.row, error.column};
  }
  require(found == json{4500, "plan"}, "the error has the first rejected row and its column");
}

void check_a_fixed_batch_size(const Predictor& predictor) {
  const std::vector<Record> rows = {{-2, -2, -2, -2, -2}, {-1, -1, -1, -1, -1}, {1, 1, 1, 1, 1}, {2, 2, 2, 2, 2}};
  const auto all = predictor.predict(rows), last = predictor.predict({rows.begin() + 1, rows.end()});
  require(std::equal(all.begin() + 1, all.end(), last.begin(), last.end()), "a file takes any number of rows");
}

void check_threads(const Predictor& predictor) {
  const Record row = {{"unit price", 3.5}, {"town", "town 1"}, {"staff", 4}, {"open late", true}, {"tier", "basic"}};
  const auto explain = [&] { return predictor.predict_one(row, true); };
  auto other = std::async(std::launch::async, explain);
  require(explain() == other.get(), "two threads get the same explanation");
}

void check_damaged_files(const std::filesystem::path& path) {
  require_error("Cannot read", [&] { return Predictor(path.parent_path()); });
  require_error("absent.so", [&] { return Predictor(path, {"absent.so"}); });
  const std::string bytes = skl2onnx_ext::detail::read_file(path);
  for (const std::string& damaged : {std::string(), std::string("<!doctype html>"), bytes.substr(0, bytes.size() / 2)})
    require_error("no ONNX model", [&] { return Predictor::from_bytes(damaged); });
  const std::vector<std::array<std::string, 3>> changes = {{R"("format":1)", R"("format":2)", "Upgrade"},
                                                           {R"("inputs":)", R"("inpuds":)", "damaged"},
                                                           {"Europe/Oslo", "Europe/Odda", "time zone"}};
  for (const auto& change : changes)
    require_error(change[2],
                  [&] { return Predictor::from_bytes(absl::StrReplaceAll(bytes, {{change[0], change[1]}})); });
}

json answer(const Predictor& predictor, const json& request) {
  try {
    return {{"results", predictor.predict(request.at("records"), request.at("explain"))}};
  } catch (const skl2onnx_ext::InputError& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argv[1];
  const skl2onnx_ext::Options options{argc > 2 ? argv[2] : "", 1};
  const Predictor orders(folder / "orders.onnx", options);
  check_values(orders);
  check_a_rejection_in_a_large_batch(orders);
  check_a_fixed_batch_size(Predictor(folder / "fixed_batch.onnx", options));
  check_threads(Predictor(folder / "contributions.onnx", options));
  check_damaged_files(folder / "orders.onnx");

  json answers;
  for (const json& each : json::parse(std::cin)) {
    const Predictor predictor(folder / each.at("file").get<std::string>(), options);
    json own = json::array();
    for (const json& request : each.at("requests")) own.push_back(answer(predictor, request));
    answers.push_back(own);
  }
  std::cout << answers;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
