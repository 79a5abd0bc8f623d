// Sends flows as packets over ns-3's point-to-point links, and prints when the last packet arrives.
//
// Usage: packets PACKET_BYTES SIZE_BYTES... < SCENE
//
// A scene is the counts of its nodes, cables and flows, then a line for each cable and each flow:
//     one_end other_end bits_per_second delay_picoseconds
//     share_of_the_size node_count node...
// Each size is one run, from an idle network, and gives one line of picoseconds.

#include <ns3/drop-tail-queue.h>
#include <ns3/node.h>
#include <ns3/point-to-point-channel.h>
#include <ns3/point-to-point-net-device.h>
#include <ns3/simulator.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <unordered_map>
#include <vector>

using namespace ns3;

namespace {

constexpr uint16_t PROTOCOL = 0x0800;  // the device frames nothing but IP
constexpr long FRAMING_BYTES = 2;      // its PPP header, which counts as part of the packet

using Port = Ptr<PointToPointNetDevice>;

struct Flow {
    double share;
    std::vector<Port> route;
};

struct Progress {
    const Flow* flow;
    size_t hops;
};

std::unordered_map<uint64_t, Progress> inFlight;  // by packet id

// Stores and forwards: a packet that has arrived whole joins the queue of its next port.
void Forward(Ptr<Packet> packet) {
    auto found = inFlight.find(packet->GetUid());
    Progress& progress = found->second;
    if (progress.hops == progress.flow->route.size()) {
        inFlight.erase(found);
        return;
    }
    const Port& port = progress.flow->route[progress.hops++];
    port->Send(packet, port->GetBroadcast(), PROTOCOL);
}

bool Receive(Ptr<NetDevice>, Ptr<const Packet> packet, uint16_t, const Address&) {
    Forward(packet->Copy());
    return true;
}

// These fabrics pause a sender instead of dropping, so a queue has no limit.
Port AddPort(Ptr<Node> node, Ptr<PointToPointChannel> cable, uint64_t bitsPerSecond) {
    auto queue = CreateObject<DropTailQueue<Packet>>();
    queue->SetMaxSize(QueueSize(QueueSizeUnit::PACKETS, UINT32_MAX - 1));
    auto port = CreateObject<PointToPointNetDevice>();
    port->SetQueue(queue);
    port->SetDataRate(DataRate(bitsPerSecond));
    node->AddDevice(port);
    port->SetReceiveCallback(MakeCallback(&Receive));
    port->Attach(cable);
    return port;
}

std::vector<Flow> ReadScene(std::istream& in) {
    size_t nodeCount = 0, cableCount = 0, flowCount = 0;
    in >> nodeCount >> cableCount >> flowCount;
    std::vector<Ptr<Node>> nodes(nodeCount);
    std::generate(nodes.begin(), nodes.end(), [] { return CreateObject<Node>(); });

    std::map<std::pair<size_t, size_t>, Port> ports;
    for (size_t index = 0; index < cableCount; ++index) {
        size_t one = 0, other = 0;
        uint64_t bitsPerSecond = 0, delayPs = 0;
        in >> one >> other >> bitsPerSecond >> delayPs;
        auto cable = CreateObject<PointToPointChannel>();
        cable->SetAttribute("Delay", TimeValue(PicoSeconds(delayPs)));
        ports[{one, other}] = AddPort(nodes.at(one), cable, bitsPerSecond);
        ports[{other, one}] = AddPort(nodes.at(other), cable, bitsPerSecond);
    }

    std::vector<Flow> flows(flowCount);
    for (Flow& flow : flows) {
        size_t length = 0, from = 0, to = 0;
        in >> flow.share >> length >> from;
        for (size_t hop = 1; hop < length; ++hop, from = to) {
            in >> to;
            flow.route.push_back(ports.at({from, to}));
        }
    }
    return flows;
}

// Cuts each flow into equal packets, and queues them so that all flows advance at the same pace.
void Inject(const std::vector<Flow>& flows, double sizeBytes, double packetBytes) {
    std::multimap<double, std::pair<const Flow*, long>> packets;  // by the share of the flow before each
    for (const Flow& flow : flows) {
        double bytes = flow.share * sizeBytes;
        long count = std::lround(std::ceil(bytes / packetBytes));
        for (long index = 0; index < count; ++index) {
            long length = std::lround(bytes * (index + 1) / count) - std::lround(bytes * index / count);
            packets.insert({double(index) / count, {&flow, length}});
        }
    }
    for (const auto& [turn, entry] : packets) {
        auto packet = Create<Packet>(std::max(entry.second - FRAMING_BYTES, 0L));
        inFlight[packet->GetUid()] = {entry.first, 0};
        Forward(packet);
    }
}

}  // namespace

int main(int argc, char** argv) {
    Time::SetResolution(Time::PS);  // a packet crosses a fast link in a few nanoseconds
    std::vector<Flow> flows = ReadScene(std::cin);
    if (argc < 3 || !std::cin) {
        std::cerr << "usage: packets PACKET_BYTES SIZE_BYTES... < SCENE\n";
        return 2;
    }
    Simulator::Run();  // starts the nodes
    for (int index = 2; index < argc; ++index) {
        Time start = Simulator::Now();
        Inject(flows, std::stod(argv[index]), std::stod(argv[1]));
        Simulator::Run();
        if (!inFlight.empty()) {
            std::cerr << inFlight.size() << " packets never arrived\n";
            return 1;
        }
        std::cout << (Simulator::Now() - start).GetPicoSeconds() << '\n';
    }
    Simulator::Destroy();
}
