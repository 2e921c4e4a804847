# sshd, the ways of becoming another user, and a second POSIX sh.
debian_packages openssh-server openssh-client sudo opendoas busybox
link /usr/sbin sshd
