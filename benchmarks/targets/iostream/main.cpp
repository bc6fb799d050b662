#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

static std::map<std::string, double> balances;

static bool execute(const std::string &line) {
  std::istringstream words(line);
  std::string verb, account, payee;
  double amount;
  if (!(words >> verb) || verb[0] == '#') return true;
  if (!(words >> account)) return false;
  if (verb == "open") return balances.emplace(account, 0).second;
  if (verb == "close") return balances.erase(account);
  if (!balances.count(account) || !(words >> amount) || amount < 0) return false;
  if (verb == "add") {
    balances[account] += amount;
    return true;
  }
  if (verb != "pay" || !(words >> payee) || !balances.count(payee)) return false;
  if (balances[account] < amount) return false;
  balances[account] -= amount;
  balances[payee] += amount;
  return true;
}

/* Runs a ledger's commands from standard input, and prints the balances. */
int main() {
  int number = 1;
  for (std::string line; std::getline(std::cin, line); number++) {
    if (execute(line)) continue;
    std::cerr << "line " << number << ": bad command\n";
    return 1;
  }
  std::cout << std::fixed << std::setprecision(2);
  for (const auto &entry : balances)
    std::cout << std::setw(12) << entry.first << ' ' << entry.second << '\n';
  return 0;
}
