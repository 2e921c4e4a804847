package funcs

import (
	"errors"
	"fmt"
	"math/big"
	"net"

	"github.com/apparentlymart/go-cidr/cidr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func addNetworks(t Table) {
	t["cidrhost"] = Define(cty.String, onNetwork(cidrHost), Text("prefix"), number("hostnum"))
	t["cidrnetmask"] = Define(cty.String, onNetwork(cidrNetmask), Text("prefix"))
	t["cidrsubnet"] = Define(cty.String, onNetwork(cidrSubnet), Text("prefix"), number("newbits"), number("netnum"))
	t["cidrsubnets"] = DefineVariadic(cty.List(cty.String), onNetwork(cidrSubnets), Text("prefix"), number("newbits"))
	t["cidrcontains"] = Define(cty.Bool, cidrContains, Text("prefix"), Text("address"))
}

// onNetwork parses a prefix followed by whole numbers.
func onNetwork(impl func(*net.IPNet, []*big.Int) (cty.Value, error)) func([]cty.Value) (cty.Value, error) {
	return func(args []cty.Value) (cty.Value, error) {
		_, network, err := net.ParseCIDR(args[0].AsString())
		if err != nil {
			return cty.NilVal, function.NewArgError(0, err)
		}
		var numbers []*big.Int
		for i, arg := range args[1:] {
			if !arg.AsBigFloat().IsInt() {
				return cty.NilVal, function.NewArgErrorf(i+1, "the argument must be a whole number")
			}
			n, _ := arg.AsBigFloat().Int(nil)
			numbers = append(numbers, n)
		}
		return impl(network, numbers)
	}
}

func cidrHost(network *net.IPNet, numbers []*big.Int) (cty.Value, error) {
	ip, err := cidr.HostBig(network, numbers[0])
	return cty.StringVal(ip.String()), err
}

func cidrNetmask(network *net.IPNet, _ []*big.Int) (cty.Value, error) {
	if network.IP.To4() == nil {
		return cty.NilVal, errors.New("an IPv6 prefix has no netmask")
	}
	return cty.StringVal(net.IP(network.Mask).String()), nil
}

func newBits(network *net.IPNet, n *big.Int, least int64) (int, error) {
	ones, bits := network.Mask.Size()
	if !n.IsInt64() || n.Int64() < least || n.Int64() > int64(bits-ones) {
		return 0, fmt.Errorf("%s can be extended by %d to %d bits, not %s", network, least, bits-ones, n)
	}
	return int(n.Int64()), nil
}

func cidrSubnet(network *net.IPNet, numbers []*big.Int) (cty.Value, error) {
	bits, err := newBits(network, numbers[0], 0)
	if err != nil {
		return cty.NilVal, err
	}
	if numbers[1].Sign() < 0 {
		return cty.NilVal, function.NewArgErrorf(2, "the subnet's number must not be negative")
	}
	subnet, err := cidr.SubnetBig(network, bits, numbers[1])
	if err != nil {
		return cty.NilVal, err
	}
	return cty.StringVal(subnet.String()), nil
}

// cidrSubnets lays the subnets end to end, each aligned to its own size.
func cidrSubnets(network *net.IPNet, numbers []*big.Int) (cty.Value, error) {
	if len(numbers) == 0 {
		return cty.ListValEmpty(cty.String), nil
	}
	ones, total := network.Mask.Size()
	used, one := new(big.Int), big.NewInt(1)
	var out []cty.Value
	for _, n := range numbers {
		bits, err := newBits(network, n, 1)
		if err != nil {
			return cty.NilVal, err
		}
		shift := uint(total - ones - bits)
		position := new(big.Int).Lsh(one, shift)
		position.Add(position, used).Sub(position, one).Rsh(position, shift)
		if position.BitLen() > bits {
			return cty.NilVal, fmt.Errorf("%s has no room left for a /%d", network, ones+bits)
		}
		subnet, err := cidr.SubnetBig(network, bits, new(big.Int).Set(position))
		if err != nil {
			return cty.NilVal, err
		}
		out = append(out, cty.StringVal(subnet.String()))
		used.Lsh(position.Add(position, one), shift)
	}
	return cty.ListVal(out), nil
}

func cidrContains(args []cty.Value) (cty.Value, error) {
	_, network, err := net.ParseCIDR(args[0].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgError(0, err)
	}
	if ip := net.ParseIP(args[1].AsString()); ip != nil {
		return cty.BoolVal(network.Contains(ip)), nil
	}
	_, inner, err := net.ParseCIDR(args[1].AsString())
	if err != nil {
		return cty.NilVal, function.NewArgErrorf(1, "the argument must be an IP address or a prefix")
	}
	first, last := cidr.AddressRange(inner)
	return cty.BoolVal(network.Contains(first) && network.Contains(last)), nil
}
