// There are no rsockets, so every descriptor that a program waits on is an ordinary one.
#include <poll.h>
#include <sys/select.h>
#include <sys/types.h>

#include <cerrno>

extern "C" {

int rpoll(pollfd* fds, nfds_t nfds, int timeout) { return poll(fds, nfds, timeout); }

int rselect(int nfds, fd_set* readfds, fd_set* writefds, fd_set* exceptfds, timeval* timeout) {
  return select(nfds, readfds, writefds, exceptfds, timeout);
}

// Serves for every signature: it reads no argument, and -1 fills the whole register.
ssize_t Unsupported() {
  errno = EOPNOTSUPP;
  return -1;
}

[[gnu::alias("Unsupported")]] ssize_t raccept(), rbind(), rclose(), rconnect(), rfcntl(),
    rgetpeername(), rgetsockname(), rgetsockopt(), riomap(), riounmap(), riowrite(), rlisten(),
    rread(), rreadv(), rrecv(), rrecvfrom(), rrecvmsg(), rsend(), rsendmsg(), rsendto(),
    rsetsockopt(), rshutdown(), rsocket(), rwrite(), rwritev();

}  // extern "C"
