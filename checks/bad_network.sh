#!/usr/bin/env bash
# Prediction and a federated job between two network namespaces, with 5% of packets lost and across
# partitions. Each must end in time, with the right result or a clear error.
#
# Usage, as root, with iproute2 and nftables: checks/bad_network.sh target/release/tacita [ENGINE...]
set -euo pipefail
tacita=$(realpath "$1")
assets=$(realpath "$(dirname "$0")/../assets/cancer")
hub=tacita-hub-$$ far=tacita-far-$$ address=192.0.2.1
seconds=300 engines=${*:2}

work=$(mktemp -d)
cd "$work"
clean_up() {
    jobs -p | xargs -r kill 2>/dev/null || true
    wait
    ip netns delete "$hub"
    ip netns delete "$far"
    rm -r "$work"
}
trap clean_up EXIT

fail() {
    echo "FAILED: $1"
    tail -n 3 ./*.log
    exit 1
}

# start NAMESPACE NAME ARGUMENTS...: runs tacita in the background, writing NAME.out and NAME.log.
start() {
    : >"$2.out" 2>"$2.log"
    ip netns exec "$1" timeout "$seconds" "$tacita" "${@:3}" >"$2.out" 2>"$2.log" &
}

await() {
    timeout "$seconds" sh -c 'until grep -q "$0" "$1"; do sleep 0.01; done' "$1" "$2" ||
        fail "$2 never said '$1'"
}

# Drops on arrival, since a sender would be told of a drop on its own side.
lose_percent() {
    for side in "$hub" "$far"; do
        ip netns exec "$side" nft -f - <<RULES
flush chain ip faults arrivals
add rule ip faults arrivals meta l4proto udp numgen random mod 1000 lt $((10 * $1)) counter drop
RULES
    done
}

cut_link() {
    for side in "$hub" "$far"; do
        ip netns exec "$side" nft add rule ip faults arrivals meta l4proto "{ udp, tcp }" counter drop
    done
}

# Mends the link, and sets `dropped`. A fault that hit nothing has shown nothing.
mend() {
    dropped=$(for side in "$hub" "$far"; do ip netns exec "$side" nft list ruleset; done |
        awk '{ for (i = 1; i < NF; i++) if ($i == "packets") all += $(i + 1) } END { print all + 0 }')
    for side in "$hub" "$far"; do ip netns exec "$side" nft flush chain ip faults arrivals; done
    ((dropped > 0)) || fail "no packet was dropped"
}

# disturb FAULT PHRASE FILE: `loss`, or a partition of so many seconds once FILE holds PHRASE.
disturb() {
    [[ $1 == loss ]] && return
    await "$2" "$3"
    cut_link
    sleep "$1"
    mend
}

predict() {
    local began=$SECONDS status=0 outcome
    local rows=912 batch=2
    [[ $1 == loss ]] && lose_percent 5 && batch=64
    # Its rows are over ten times as large as any other engine's.
    [[ $1 == loss && $engine == boolean ]] && rows=64 batch=16
    "$tacita" predict many.csv --limit "$rows" --local cancer.tacita >expected.csv
    : >server.log
    start "$far" client predict many.csv --limit "$rows" --batch "$batch" \
        --server "$address:4433" --server-key hub.pub --key north.key
    local client=$!
    disturb "$1" 'audit: request' server.log
    wait "$client" || status=$?
    [[ $1 == loss ]] && mend
    if ((status == 0)) && cmp -s client.out expected.csv; then
        outcome="every answer right"
    elif [[ $1 == 20 ]] && ((status == 1)) && grep -q "connection was lost" client.log &&
        cmp -s -n "$(wc -c <client.out)" client.out expected.csv; then
        outcome=$(tail -n 1 client.log)
    else
        fail "prediction with fault $1 ended with status $status"
    fi
    echo "prediction by $engine, fault $1: $dropped packets dropped, $((SECONDS - began)) s: $outcome"
}

federate() {
    local began=$SECONDS parties=() site party
    [[ $1 == loss ]] && lose_percent 5
    start "$hub" hub coordinate job.toml --key hub.key --listen "$address:7401" \
        --state "hub-$1" -o hub.tacita
    parties+=($!)
    for site in north east south; do
        start "$far" "$site" join job.toml --data "$site.csv" --key "$site.key" \
            --server "$address:7401" --state "$site-$1" -o "$site.tacita"
        parties+=($!)
    done
    [[ $1 == none ]] || disturb "$1" 'round 2' hub.log
    for party in "${parties[@]}"; do
        wait "$party" || fail "a party of the job with fault $1 ended with status $?"
    done
    [[ $1 == loss ]] && mend
    for site in north east south; do
        cmp -s hub.tacita "$site.tacita" || fail "$site has another model than the hub"
    done
    "$tacita" predict "$assets/test.csv" --local hub.tacita >"answers-$1.csv"
    [[ $1 == none ]] && return
    cmp -s answers-none.csv "answers-$1.csv" || fail "fault $1 changed the model"
    echo "federation, fault $1: $dropped packets dropped, $((SECONDS - began)) s: the same model"
}

ip netns add "$hub"
ip netns add "$far"
ip -n "$hub" link add name wire type veth peer name wire netns "$far"
ip -n "$hub" address add "$address/24" dev wire
ip -n "$far" address add 192.0.2.2/24 dev wire
for side in "$hub" "$far"; do
    # One segment at a time, so that single packets are lost and not whole bursts.
    ip -n "$side" link set dev wire gso_max_segs 1 up
    ip netns exec "$side" nft add table ip faults
    ip netns exec "$side" nft add chain ip faults arrivals '{ type filter hook input priority 0; }'
done

for party in hub north east south; do "$tacita" keygen "$party" >/dev/null 2>&1; done
awk 'NR == 1 { print; next } { rows = rows $0 "\n" } END { while (n++ < 8) printf "%s", rows }' \
    "$assets/test.csv" >many.csv
share=0
for site in north east south; do
    awk -v share=$((share++)) 'NR == 1 || NR % 3 == share' "$assets/train.csv" >"$site.csv"
done
cat >job.toml <<JOB
name = "bad_network"
coordinator = "$(cat hub.pub)"
sites = { north = "$(cat north.pub)", east = "$(cat east.pub)", south = "$(cat south.pub)" }
model = { kind = "network", layers = ["dense 8", "relu"], reveal = "scores" }
privacy = { epsilon = "none" }

[data]
label = "diagnosis"
classes = ["benign", "malignant"]
features = ["worst_radius", "worst_texture", "worst_concave_points"]
JOB

"$tacita" compile "$assets/mlp.onnx" --calibrate "$assets/train.csv" --label diagnosis \
    --classes benign,malignant --reveal scores -o cancer.tacita >/dev/null 2>&1
for engine in ${engines:-auto hybrid boolean lattice ripple prefix}; do
    start "$hub" server serve cancer.tacita --key hub.key --allow north.pub \
        --listen "$address:4433" --engine "$engine"
    server=$!
    await listening server.out
    # Twenty seconds are longer than any connection lasts in silence.
    for fault in loss 10 20; do predict "$fault"; done
    kill "$server"
    wait "$server" || true
done
for fault in none loss 10 20; do federate "$fault"; done
