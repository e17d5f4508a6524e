#!/bin/sh
# Wrote the files beside it, with the last program of format 1 (commit 9eb726d) as its argument.
# Each MODEL.csv holds that program's answers for the first rows of the data.
# digits.npz is from the data that models/fixtures/onnx/README.md credits.
set -eu
tacita=$1 onnx=../../models/fixtures/onnx cancer=../../assets/cancer

answer() { "$tacita" predict "$2" --local "$1.tacita" --limit 8 > "$1.csv"; }
compile() {
    name=$1 network=$2; shift 2
    "$tacita" compile "$network.onnx" --calibrate digits.npz -o "$name.tacita" "$@"
    answer "$name" digits.npz
}
train() {
    name=$1; shift
    "$tacita" train "$name.toml" --data "$cancer/train.csv" -o "$name.tacita" "$@"
    answer "$name" "$cancer/test.csv"
}

compile convolutions $onnx/keras_convolutional --reveal scores
compile residual $onnx/torch_residual_legacy17_batch4
compile tables $onnx/torch_smooth_legacy11 --reveal scores --bits 5
compile heads $onnx/torch_heads_dynamo --reveal scores
compile logit $onnx/sklearn_logistic_binary --reveal scores --threshold 0.3
compile value $onnx/sklearn_ridge
compile margin $onnx/sklearn_ridge --reveal scores --classes low,high
compile sigmoids sigmoids --reveal scores
train trained
"$tacita" export trained.tacita --onnx trained.onnx
train votes --counts votes.counts
"$tacita" train ranks.toml --data digits.npz -o ranks.tacita
answer ranks digits.npz
"$tacita" shard votes.tacita --parts 2 -o parts
cp votes.counts twice.counts && cp votes.toml twice.toml
train twice --counts twice.counts
rm twice.counts twice.tacita twice.toml
