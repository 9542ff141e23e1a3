// The traffic generator. `spraynic gen` runs this with its arguments untouched.
#include <sys/socket.h>
#include <unistd.h>

#include <exception>
#include <filesystem>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "apps/common/interrupt.h"
#include "apps/common/prompt.h"
#include "apps/gen/cores.h"
#include "apps/gen/flows/run.h"
#include "apps/gen/options.h"
#include "apps/gen/report.h"
#include "apps/gen/server.h"
#include "apps/gen/shell.h"
#include "lib/base/process.h"
#include "lib/base/status.h"

namespace spraynic::gen {
namespace {

// Called after the device is open and the receiver started, so that neither inherits the core.
absl::Status PinToFirstCore(const Options& options) {
  return options.cores.empty() ? absl::OkStatus() : Pin(0, options.cores[0]);
}

absl::Status Listen(const Options& options, const Device& device) {
  RETURN_IF_ERROR(PinToFirstCore(options));
  ASSIGN_OR_RETURN(Channel channel, Channel::Accept(*options.listen));
  Server server(device, channel);
  absl::Status status = server.Run();
  const ReceiveTotals totals = server.Totals();
  std::cout << (options.json ? ReceivedJson(device, totals).dump(2) + '\n'
                             : ReceivedText(device, totals));
  if (totals.wrong_messages > 0) status.Update(absl::DataLossError(totals.first_wrong));
  return status;
}

absl::Status RunBatch(Generator& generator) {
  while (generator.running() && interrupted == 0) RETURN_IF_ERROR(generator.Advance());
  return generator.Stop();
}

absl::Status RunCommands(const Options& options, Shell& shell) {
  Prompt prompt(shell, "spraynic gen", "spraynic> ");
  if (options.cmdline_file) RETURN_IF_ERROR(prompt.RunFile(*options.cmdline_file));
  if (options.interactive) prompt.RunStandardInput();
  RETURN_IF_ERROR(shell.Finish());
  return prompt.failed() ? absl::AbortedError("there were errors") : absl::OkStatus();
}

absl::Status Send(const Options& options, const Device& device, Channel& channel) {
  RETURN_IF_ERROR(PinToFirstCore(options));
  Generator generator(device, channel);
  RETURN_IF_ERROR(generator.Greet());
  CatchInterrupts();
  Shell shell(generator, options.traffic);
  absl::Status status;
  if (options.interactive || options.cmdline_file) {
    status = RunCommands(options, shell);
  } else {
    RETURN_IF_ERROR(generator.Start(options.traffic));
    status = RunBatch(generator);
  }
  const Statistics statistics = generator.Collect();
  if (options.json) {
    std::cout << StatisticsJson(device, shell.traffic(), statistics).dump(2) << '\n';
  } else if (!options.interactive && !options.cmdline_file) {
    std::cout << StatisticsText(statistics);
  }
  status.Update(generator.Quit());
  return status;
}

absl::Status SendToOwnReceiver(const Options& options, const Device& device) {
  ASSIGN_OR_RETURN(auto ends, Channel::Pair());
  // The host and the capture file are the sender's alone.
  const Command command{
      .argv = {std::filesystem::read_symlink("/proc/self/exe"), kOwnReceiverFlag, "--gid-index",
               absl::StrCat(options.gid_index), "--ack-timeout", absl::StrCat(options.ack_timeout)},
      .environment = {{"SPRAYNIC_HOST", ""}, {"SPRAYNIC_PCAP", ""}},
      .input_fd = ends.second.fd(),
      .error_fd = STDERR_FILENO};
  ASSIGN_OR_RETURN(const std::unique_ptr<Process> receiver, Process::Start(command));
  {
    // Only the receiver may hold its end, or its death would not close it.
    const Channel closed = std::move(ends.second);
  }
  if (options.cores.size() > 1) RETURN_IF_ERROR(Pin(receiver->pid(), options.cores[1]));
  const absl::Status status = Send(options, device, ends.first);
  // The receiver leaves at the end of its input, and takes its counter page with it.
  shutdown(ends.first.fd(), SHUT_WR);
  receiver->Wait(kSecond).IgnoreError();
  return status;
}

absl::Status Main(std::vector<std::string> arguments) {
  ASSIGN_OR_RETURN(const std::optional<Options> options, ParseCommandLine(std::move(arguments)));
  if (!options) return absl::OkStatus();
  if (options->workload) return flows::Run(*options, SettleTransport());
  ASSIGN_OR_RETURN(Device device, Device::Open(options->gid_index));
  device.ack_timeout = options->ack_timeout;
  RETURN_IF_ERROR(CheckTraffic(device, options->traffic));
  if (options->listen) return Listen(*options, device);
  if (options->own_receiver) {
    Channel channel(STDIN_FILENO);
    // The sender has been told of every error, and prints it.
    Server(device, channel).Run().IgnoreError();
    return absl::OkStatus();
  }
  if (!options->connect) return SendToOwnReceiver(*options, device);
  ASSIGN_OR_RETURN(Channel channel, Channel::Connect(*options->connect));
  return Send(*options, device, channel);
}

}  // namespace
}  // namespace spraynic::gen

int main(int argc, char** argv) {
  try {
    const absl::Status status = spraynic::gen::Main({argv + 1, argv + argc});
    if (status.ok()) return 0;
    std::cerr << "spraynic gen: " << status.message() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "spraynic gen: " << error.what() << '\n';
  }
  return 1;
}
