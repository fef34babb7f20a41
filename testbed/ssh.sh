#!/bin/bash
# OpenSSH, with two unprivileged accounts that cannot read the files of the one that runs the tests.
#   ssh -F "$TESTBED_SSH_CONFIG" host       bash, and may submit to Slurm
#   ssh -F "$TESTBED_SSH_CONFIG" noisy      tcsh, with a banner and login scripts that print
#   ssh -F "$TESTBED_SSH_CONFIG" inner      `host` again, by way of `noisy` as a jump host
#   ssh -F "$TESTBED_SSH_CONFIG" guarded    `host` again, with a key whose passphrase is 123456
NAME=ssh; . "$(dirname "$0")/common.sh"
PORT=${TESTBED_SSH_PORT:-16022}
NOISY=sennit-noisy

print_env() {
    printf 'export %q\n' TESTBED_SSH_CONFIG="$S/config" TESTBED_SSH_PORT="$PORT" TESTBED_SSH_LOG="$S/log/sshd.out"
}
is_up() { alive sshd; }
install_all() { account_need; apt_need openssh-server openssh-client rsync tcsh; }

alias_for() { printf 'Host %s\n  User %s\n  IdentityFile %s\n' "$1" "$2" "$S/keys/$3"; }

up() {
    fresh
    mkdir -p /run/sshd "$S/keys"
    user_need $REMOTE "$S/host" /bin/bash
    user_need $NOISY "$S/noisy" /usr/bin/tcsh
    printf '%s\n' 'echo "Welcome! Your quota is 93% full."' 'echo -n "no newline"' >"$S/noisy/.tcshrc"
    echo 'Authorised users only.' >"$S/banner"
    ssh-keygen -q -t ed25519 -N '' -f "$S/host_key"
    ssh-keygen -q -t ed25519 -N '' -f "$S/keys/plain"
    ssh-keygen -q -t ed25519 -a 1 -N 123456 -f "$S/keys/guarded"
    cat "$S"/keys/*.pub >"$S/authorized"
    chown -R $ACCOUNT: "$S/keys"
    echo "testbed $(<"$S/host_key.pub")" >"$S/known_hosts"
    cat >"$S/sshd_config" <<CONF
ListenAddress 127.0.0.1:$PORT
HostKey $S/host_key
PidFile none
AllowUsers $REMOTE $NOISY
AuthorizedKeysFile $S/authorized
AuthenticationMethods publickey
# The state folder is usually below the world-writable /tmp.
StrictModes no
MaxStartups 100
AllowTcpForwarding local
PermitOpen 127.0.0.1:$PORT
SetEnv SLURM_CONF=$ROOT/slurm/slurm.conf
Match User $NOISY
    Banner $S/banner
CONF
    {
        alias_for host $REMOTE plain
        alias_for noisy $NOISY plain
        alias_for guarded $REMOTE guarded
        alias_for inner $REMOTE plain
        printf '  %s\n' 'ProxyJump noisy'
        printf '%s\n' 'Host *' '  HostName 127.0.0.1' "  Port $PORT" '  HostKeyAlias testbed' \
            '  IdentitiesOnly yes' "  UserKnownHostsFile $S/known_hosts"
    } >"$S/config"
    start sshd /usr/sbin/sshd -D -e -f "$S/sshd_config"
    await "${AS_ACCOUNT[@]}" ssh -n -F "$S/config" host true
}

down() { stop sshd; }

main "$@"
