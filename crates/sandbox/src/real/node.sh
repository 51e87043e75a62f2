# The first process of a node, in namespaces of its own. It runs in the folder that node.rs has filled.
set -eu

# As systemd does on this signal. When the first process ends, the kernel kills all the others of the node.
trap exit 39

# A kubelet writes all over its machine. These are the only places where this one can.
hostname "$NODE_NAME"
for place in lib log tmp; do
    mount --bind "var/$place" "/var/$place"
done
mount -t tmpfs tmpfs /run
# A container has a /proc of its own, which shows the boot ID of the real machine.
cp sysctls/kernel/random/boot_id /run/boot_id
mount --bind machine-id /etc/machine-id
mount --bind /dev/null /dev/kmsg

# A new sysfs shows this node's links, and cgroups that are rooted at this node's own.
mount -t sysfs sysfs /sys 2>/dev/null || mount -t sysfs -o ro sysfs /sys
mount -o remount,bind,ro /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for options in $HIERARCHIES; do
    directory="/sys/fs/cgroup/${options#name=}"
    mkdir "$directory"
    if [ "$options" != "${options#name=}" ]; then options="none,$options"; fi
    mount -t cgroup -o "$options" cgroup "$directory"
done

# Only the sysctls under net belong to a namespace. A kubelet insists on some others, and is shown plain files.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
for sysctl in $(cd sysctls && find . -type f); do
    mount --bind "sysctls/$sysctl" "/proc/sys/$sysctl"
done
echo 1 >/proc/sys/net/ipv4/ip_forward
# A SYN to a dead pod is remembered this long, and a client port that is used again would follow it.
echo 4 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_syn_sent

mount -o remount,bind,ro /
mount --make-rshared /

containerd --config=containerd.toml 2>/var/log/containerd.log &
until ctr version >/dev/null 2>&1; do sleep 0.05; done
for image in "$IMAGES"/*.tar; do
    name=$(basename "$image" .tar)
    ctr --namespace=k8s.io images import --base-name="$IMAGE_PREFIX/$name" "$image"
done
kubelet --config=kubelet.json --kubeconfig=kubeconfig.json --node-ip="$NODE_ADDRESS" \
    --node-labels="$NODE_LABELS" 2>/var/log/kubelet.log &
# Unless its conntrack flags are 0, it writes machine-wide settings.
kube-proxy --kubeconfig=kubeconfig.json --proxy-mode=nftables --cluster-cidr="$POD_RANGE" --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \
    2>/var/log/kube-proxy.log &
wait
