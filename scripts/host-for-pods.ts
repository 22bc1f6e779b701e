import { execFileSync } from "node:child_process";
import { BlockList } from "node:net";
import { networkInterfaces } from "node:os";

/** Where a server on this machine must listen, and the name by which the local cluster's pods reach it. */
export function hostForPods(): { listen: string; name: string } {
  // The native cluster names its bridge's address, which Node does not list while no pod is on it.
  const { NODE_IP } = process.env;
  if (NODE_IP) return { listen: NODE_IP, name: NODE_IP };
  const path = '{.items[0].status.addresses[?(@.type=="InternalIP")].address}';
  const addresses = execFileSync("kubectl", ["get", "nodes", "-o", `jsonpath=${path}`], {
    encoding: "utf8",
  });
  const [node = ""] = addresses.split(" ");
  const own = Object.values(networkInterfaces())
    .flatMap((list) => list ?? [])
    .find(({ family, address, cidr }) => {
      const subnet = new BlockList();
      if (family === "IPv4") subnet.addSubnet(address, Number(cidr?.split("/")[1]));
      return subnet.check(node);
    });
  // Docker Desktop keeps the nodes in a virtual machine.
  return { listen: own?.address ?? "127.0.0.1", name: own?.address ?? "host.docker.internal" };
}
