#!/usr/bin/env bash
# Lints the clients, installs them as a user would, and runs their tests. .ci/run calls it.
# Usage: clients.sh NEW_FOLDER CPP_PREFIX ACCELERATOR_LIBRARY OPENVINO_PYTHON, all absolute
set -euo pipefail
cd "$(dirname "$0")/.."
work=$1 prefix=$2
install=(npm install --silent --ignore-scripts --no-package-lock --no-audit)

# The package is built in a copy, and a project of its own then takes the tarball.
mkdir -p "$work"/{package,examples}
cp -r clients/javascript/{package.json,tsconfig.json,src} "$work/package"
"${install[@]}" --prefix "$work/package"
"$work/package/node_modules/.bin/biome" ci --error-on-warnings
(cd "$work/package" && npm pack --silent --pack-destination "$work")
cp -r clients/javascript/tests "$work"
cp -r examples/{javascript,web} "$work/examples"
echo '{"type": "module"}' >"$work/package.json"
"${install[@]}" --prefix "$work" "$work"/*.tgz onnxruntime-node onnxruntime-web playwright-core @types/node@20
ln -sfn "$work/node_modules" "$work/examples/web/node_modules"
"$work/package/node_modules/.bin/tsc" --project "$work/tests"

# build SOURCE NAME OPTION...
build() {
    cmake -S "$1" -B "$work/$2" -G Ninja --log-level WARNING -DCMAKE_PREFIX_PATH="$prefix;$work/installed" "${@:3}"
    cmake --build "$work/$2"
}
clang-format --dry-run -Werror clients/cpp/{include/*.h,tests/*.cpp} examples/cpp/*.cpp
build clients/cpp cpp-package
cmake --install "$work/cpp-package" --prefix "$work/installed"
build clients/cpp/tests cpp-tests -DCMAKE_CXX_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
build examples/cpp cpp-example -DCMAKE_CXX_FLAGS="-Wall -Wextra -Wshadow -Wconversion -Werror"
clang-tidy --quiet clients/cpp/tests/*.cpp examples/cpp/*.cpp -- -std=c++17 -Iclients/cpp/include \
    -isystem "$prefix/include" -isystem "$prefix/include/onnxruntime/core/session"

export ASAN_OPTIONS=detect_leaks=0  # onnxruntime never frees what it learns about the CPU
PYTHONPATH="tests${PYTHONPATH:+:$PYTHONPATH}" python .ci/clients.py "$work" "${@:3}"
TZ=America/New_York node "$work/tests/consumer.js" "$work/models"
